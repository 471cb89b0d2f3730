"""`model tune` and `model export`: making other files from a model."""

from pathlib import Path
from typing import Annotated

import typer

from tocsin_cli.commands.model import model as group
from tocsin_cli.detector_options import (
    HomeOption,
    InputsOption,
    ModelOption,
    PluginOption,
    home_network,
    input_settings,
    notify,
    open_model,
)
from tocsin_cli.errors import CliError
from tocsin_cli.output import JsonFlag, report

app = typer.Typer()

OutOption = Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="Where to write it.")]


@group.command()
def tune(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Your own logs or tables.")],
    model: ModelOption,
    out: OutOption,
    passes: Annotated[int, typer.Option(min=1, max=10_000, help="Each is a round's worth of training.")] = 20,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    home: HomeOption = None,
    inputs: InputsOption = None,
    allow_plugin: PluginOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fine-tune a copy of the shared model on your own flows. Nothing leaves the site."""
    _refuse_to_overwrite(out, [model, *files], kind=".safetensors")
    shared = open_model(model, allow_plugin)

    from tocsin_detector import tuning
    from tocsin_detector.evaluation import evaluate
    from tocsin_detector.flows import recent_flows
    from tocsin_detector.model_file import save_model
    from tocsin_detector.samples import labelled_samples
    from tocsin_detector.weights import model_hash

    spec = shared.spec
    flows = recent_flows(files, input_settings(inputs), presume_benign=spec.label_free, notify=notify)
    for problem in flows.tally.describe_problems():
        notify(f"Not read: {problem}.")
    samples = labelled_samples(spec, flows, home_network(home))
    cut = len(samples) * 4 // 5
    tuned = tuning.tune(spec, shared.weights, samples[:cut], samples[cut:], passes, seed)
    # Weights that a site has changed are on no ledger, and their alerts must not say that they are.
    save_model(out, spec, tuned.weights, None if tuned.passes else shared.provenance)

    document: dict[str, object] = {
        "path": str(out),
        "model_hash": model_hash(tuned.weights),
        "shared_hash": shared.hash,
        "passes": tuned.passes,
    }
    lines = [f"Trained on {cut:,} flows, and chose on the newest {len(samples) - cut:,}:"]
    for name, weights, loss in (
        ("shared", shared.weights, tuned.loss_before),
        ("tuned", tuned.weights, tuned.loss_after),
    ):
        result = evaluate(spec, weights, samples[cut:])
        document[name] = {"loss": loss, "recall": result.recall, "false_alarm_rate": result.false_alarm_rate}
        shares = {"recall": result.recall, "false alarms": result.false_alarm_rate}
        figures = "".join(f", {what} {share:.2%}" for what, share in shares.items() if share is not None)
        lines.append(f"  {name:6} loss {loss:.3f}{figures}")
    if tuned.passes:
        lines.append(f"Wrote the model after pass {tuned.passes} to {out}. Calibrate it before you detect.")
    else:
        lines.append(f"No pass improved on the shared model, so {out} is a copy of it.")
    report(as_json, document, *lines)


@group.command()
def export(
    model: ModelOption, out: OutOption, allow_plugin: PluginOption = None, as_json: JsonFlag = False
) -> None:
    """Write a model as ONNX, checked against onnxruntime."""
    _refuse_to_overwrite(out, [model], kind=".onnx")
    loaded = open_model(model, allow_plugin)

    from tocsin_detector.atomic import replace_file
    from tocsin_detector.features import feature_names
    from tocsin_detector.onnx_file import to_onnx

    replace_file(out, to_onnx(loaded))
    spec, features = loaded.spec, feature_names(loaded.spec)
    report(
        as_json,
        {
            "path": str(out),
            "model_hash": loaded.hash,
            "window": spec.window,
            "features": features,
            "classes": spec.classes,
        },
        f"Wrote {out}. onnxruntime gives the same answers from it as Tocsin does.",
        f"In:  windows (flows, {spec.window}, {len(features)}).",
        f"Out: probabilities of {', '.join(spec.classes)}; score, the log-odds of an attack.",
    )


def _refuse_to_overwrite(out: Path, sources: list[Path], kind: str) -> None:
    if not out.exists():
        return
    if any(path.exists() and out.samefile(path) for path in sources):
        raise CliError(f"{out} is also an input; write to another file.")
    if out.suffix != kind:
        raise CliError(f"{out} exists and is no {kind} file; write to another.")
