"""What a site trains and validates on: its own flows, labelled or not, and drills laid over them."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import polars as pl

from tocsin_detector.alerts.scoring import Scorer
from tocsin_detector.features import check_schema
from tocsin_detector.features.home_network import HomeNetwork
from tocsin_detector.features.windows import Windower
from tocsin_detector.flows import Flows, InputSettings
from tocsin_detector.flows.batch import Tally
from tocsin_detector.flows.files import Sources
from tocsin_detector.flows.recent import iter_recent, recent_flows
from tocsin_detector.model.file import Model
from tocsin_detector.spec import ModelSpec
from tocsin_detector.training import drills
from tocsin_detector.training.newest import NewestSamples, encode, keyed_samples
from tocsin_detector.training.samples import Samples, labelled_samples
from tocsin_detector.training.shares import BACKGROUND, DRILL, PRESUMED

DRILL_SETS = 5
"""Of each drill a site gets this many, one of them for validation."""
_SYNTHETIC_HOSTS = 8
_FLOWS_OF_A_DRILL, _FLOWS_AROUND_A_DRILL = 48, 24


def read_site(
    spec: ModelSpec,
    sources: Sources,
    settings: InputSettings,
    *,
    home: HomeNetwork | None,
    reference: Model,
    seed: int,
    per_class: int = 100_000,
    days: float | None = None,
    notify: Callable[[str], None] | None = None,
) -> tuple[Samples, Samples]:
    """The training and validation samples of a site's logs. `reference` picks out the suspects among them."""
    if spec.memory:
        batches = _told(iter_recent(sources, settings, days, notify), notify)
        return site_samples(
            spec, batches, home=home, reference=reference, seed=seed, per_class=per_class, days=days
        )
    flows = recent_flows(
        sources, settings, per_class=per_class, days=days, presume_benign=spec.label_free, notify=notify
    )
    (flows,) = _told([flows], notify)
    return labelled_samples(spec, flows, home).held_back()


def _told(batches: Iterable[Flows], notify: Callable[[str], None] | None) -> Iterator[Flows]:
    tally = Tally()
    for flows in batches:
        tally.add(flows.tally)
        yield flows
    if notify:
        for problem in tally.describe_problems():
            notify(f"Not read: {problem}.")


def site_samples(
    spec: ModelSpec,
    batches: Iterable[Flows],
    *,
    home: HomeNetwork | None = None,
    reference: Model | None = None,
    seed: int,
    per_class: int = 100_000,
    days: float | None = None,
) -> tuple[Samples, Samples]:
    """For a model with memory. Every flow is remembered as in detection, and the newest of each class are kept."""
    windower, newest = Windower(spec, home), NewestSamples(per_class, days)
    for flows in batches:
        check_schema(spec, flows)
        newest.add(*encode(windower, flows.table))
    return drilled_samples(spec, newest, reference, seed)


def drilled_samples(
    spec: ModelSpec, newest: NewestSamples, reference: Model | None, seed: int
) -> tuple[Samples, Samples]:
    """These samples and drills, for training and for validation."""
    own, keyed = newest.samples()
    if reference:
        kept = ~suspects(reference, own)
        own, keyed = own[kept], keyed.filter(kept)
    return _with_drills(spec, own, keyed, seed)


def synthetic_samples(spec: ModelSpec, seed: int) -> Samples:
    """Those of a small synthetic network."""
    keyed = drills.ordinary_traffic(_SYNTHETIC_HOSTS, np.random.default_rng([seed, 1]))
    return Samples.concatenate(_with_drills(spec, _encoded(spec, keyed), keyed, seed))


def _with_drills(spec: ModelSpec, own: Samples, keyed: pl.DataFrame, seed: int) -> tuple[Samples, Samples]:
    random, hostile = np.random.default_rng(seed), own.targets != 0
    parts = [own.held_back()]
    if hostile.any():
        parts.append(_encoded(spec, drills.disguised(keyed, hostile, random))[hostile].held_back())
    calm = keyed.filter(~hostile)
    cut = len(calm) * 4 // 5
    parts.append((_drills(spec, calm[:cut], DRILL_SETS - 1, random), _drills(spec, calm[cut:], 1, random)))
    training, validation = zip(*parts, strict=True)
    return Samples.concatenate(training), Samples.concatenate(validation)


def suspects(model: Model, samples: Samples) -> np.ndarray:
    """The samples that are only presumed benign, of pairs that this model takes on the whole for hostile."""
    found = samples.families == PRESUMED
    if found.any():
        _, pair_of = np.unique(samples.traces["pair"][found], return_inverse=True)
        found[found] = np.bincount(pair_of, Scorer(model).inputs(samples.inputs[found])[0])[pair_of] > 0
    return np.asarray(found)


def _encoded(spec: ModelSpec, keyed: pl.DataFrame) -> Samples:
    """A sample for each keyed flow, in the table's order."""
    windows = Windower(spec).feed_keyed(keyed)
    assert windows.traces is not None
    return keyed_samples(keyed, windows.inputs(), windows.traces[windows.judged])


def _drills(spec: ModelSpec, traffic: pl.DataFrame, sets: int, random: np.random.Generator) -> Samples:
    flows = drills.drilled(traffic, sets, random)
    is_drill = pl.col("drill").is_not_null()
    flows = flows.with_columns(
        label=pl.when(is_drill)
        .then(DRILL + pl.col("drill"))
        .when(pl.col("label").is_not_null())
        .then(pl.lit(BACKGROUND)),
        lot=pl.Series(random.random(len(flows))),
    )
    drawn = pl.col("lot").rank("ordinal").over("number", "label") <= pl.when(is_drill).then(
        _FLOWS_OF_A_DRILL
    ).otherwise(_FLOWS_AROUND_A_DRILL)
    rows = np.flatnonzero(flows.select(drawn & pl.col("label").is_not_null()).to_series().to_numpy())
    samples = _encoded(spec, flows.with_columns(pl.col("label").fill_null("")))[rows]
    keys = random.integers(1, 2**63, flows["number"].n_unique(), np.uint64)[flows["number"].to_numpy()[rows]]
    simulated = flows["drill"].is_not_null().to_numpy()[rows]
    samples.traces["pair"][simulated] = keys[simulated]
    return samples
