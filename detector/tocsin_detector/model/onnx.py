"""A model as an ONNX graph, from feature windows to each class's probability and the alert score."""

import io
import json
import os
import warnings
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn

from tocsin_detector.errors import DetectorError
from tocsin_detector.features import feature_names
from tocsin_detector.model.file import VERSION, Model
from tocsin_detector.model.torch_runner import network_with, probabilities

OPSET = 17
TOLERANCE = 1e-4
"""The most by which onnxruntime's probabilities may differ from Tocsin's."""
_OUTPUTS = ["probabilities", "score"]


class _Judging(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.network(windows)
        return logits.softmax(dim=1), logits[:, 1:].logsumexp(dim=1) - logits[:, 0]


def to_onnx(model: Model) -> bytes:
    """Raises unless onnxruntime gives the same answers from these bytes as Tocsin does from the model."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise DetectorError("Export to ONNX needs an extra: pip install 'tocsin[onnx]'.")
    import onnx

    names = feature_names(model.spec)
    graph = onnx.load_model_from_string(_trace(model, len(names)))
    onnx.helper.set_model_props(
        graph,
        {
            "tocsin.version": str(VERSION),
            "tocsin.model_hash": model.hash,
            "tocsin.spec": model.spec.model_dump_json(),
            "tocsin.features": json.dumps(names),
            "tocsin.provenance": model.provenance.model_dump_json() if model.provenance else "null",
        },
    )
    content: bytes = graph.SerializeToString()
    _check(model, content, len(names))
    return content


def _trace(model: Model, width: int) -> bytes:
    judging, buffer = _Judging(network_with(model.spec, model.weights).module).eval(), io.BytesIO()
    with warnings.catch_warnings():
        # The tracer warns of what might not hold for other inputs. The check afterwards settles that.
        warnings.simplefilter("ignore")
        try:
            torch.onnx.export(
                judging,
                (torch.zeros(1, model.spec.window, width),),
                buffer,  # type: ignore[arg-type]
                input_names=["windows"],
                output_names=_OUTPUTS,
                dynamic_axes={name: {0: "flows"} for name in ("windows", *_OUTPUTS)},
                opset_version=OPSET,
                dynamo=False,
            )
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise DetectorError(f"{model.spec.architecture!r} cannot be written as ONNX: {reason}") from error
    return buffer.getvalue()


def _check(model: Model, content: bytes, width: int) -> None:
    # onnxruntime reports its use to its makers, unless this is set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    random, shape = np.random.default_rng(0), (256, model.spec.window, width)
    windows = random.random(shape, np.float32) * (random.random(shape) < random.random((shape[0], 1, 1)))
    theirs, _ = session.run(_OUTPUTS, {"windows": windows})
    ours = probabilities(model.spec, model.weights, windows)
    if theirs.shape != ours.shape or not np.abs(theirs - ours).max() <= TOLERANCE:
        raise DetectorError(
            f"As ONNX, {model.spec.architecture!r} gives other answers, so it was not exported."
        )
