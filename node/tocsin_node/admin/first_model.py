"""The charter and first model of a new federation, from what its admin asked for."""

import secrets
from pathlib import Path

from tocsin_detector.architectures import allow_plugins
from tocsin_detector.features import default_spec, spec_for
from tocsin_detector.flows import InputSettings, iter_flows
from tocsin_detector.model.file import load_model
from tocsin_detector.model.torch_runner import initial_weights, weight_count
from tocsin_detector.model.weights import Floats, on_grid
from tocsin_detector.spec import ModelSpec
from tocsin_detector.starter import STARTER
from tocsin_node.admin.founding import local_members
from tocsin_node.errors import NodeError
from tocsin_node.member.directory import Directory


def fresh_model(admin: Directory, architecture: str, like: Path | None) -> tuple[ModelSpec, Floats, str]:
    """For the schema of `like`, else of the first local site's logs, else for the flow schema.

    It is the starter where that fits, and otherwise random, with no origin.
    """
    allow_plugins([architecture])
    examples: list[tuple[Path, InputSettings]] = (
        [(like, admin.settings.inputs.relative_to(admin.home))] if like else []
    )
    for site in local_members(admin):
        examples += [
            (site.path / p, site.settings.inputs.relative_to(site.path)) for p in site.settings.traffic.paths
        ]
    first = next(iter_flows(*examples[0]), None) if examples else None
    spec = spec_for(first, architecture) if first else default_spec(architecture=architecture)
    if (starter := load_model(STARTER)).spec == spec:
        return spec, starter.weights, "the starter model"
    return spec, initial_weights(spec, secrets.randbits(32)), ""


def inherited_model(admin: Directory, path: Path) -> tuple[ModelSpec, Floats, str]:
    """A model file's spec and weights, and the ledger entry that it came from."""
    allow_plugins(admin.settings.plugins)
    model = load_model(path)
    if weight_count(model.spec) != len(model.weights):
        raise NodeError(f"{path} does not hold as many weights as its architecture takes.")
    source = model.provenance
    origin = f"eip155:{source.chain_id}:{source.contract}/{source.round}" if source else "no ledger"
    return model.spec, on_grid(model.weights), origin
