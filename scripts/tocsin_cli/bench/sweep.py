"""Many simulations from one command. Workers compute the records; only this process writes them."""

import secrets
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from tocsin_cli.bench.report.records import RUN_FILE, Run, RunSettings, read_runs
from tocsin_cli.bench.runs import rounds_of
from tocsin_cli.bench.scenario import Scenario, build_scenario
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_cli.bench.simulation import settings_of, simulate
from tocsin_cli.bench.sources import Sources, read_sources
from tocsin_cli.errors import CliError
from tocsin_detector.flows.files import find_files
from tocsin_detector.parallel.needs import Needs
from tocsin_detector.parallel.pool import open_pool
from tocsin_detector.parallel.tasks import Message, Task
from tocsin_system.files import write_durably

_SITE_ROUNDS_A_PROCESS = 200
"""About twice what can be simulated in the time that a process takes to start."""

_last_read: dict[object, Sources] = {}


class RunFiles(Message):
    files: dict[str, bytes]


class Simulation(Task[RunFiles]):
    options: ScenarioOptions
    defence: str
    base: Path
    """Where relative paths start. They stay as given in the settings, which name the run."""
    sweep: str
    """Keeps a worker from using what it read for an earlier command."""

    def run(self) -> RunFiles:
        with tempfile.TemporaryDirectory(prefix="tocsin-") as folder:
            simulate(self.scenario(), self.defence, Path(folder))
            return RunFiles(files={path.name: path.read_bytes() for path in Path(folder).iterdir()})

    def needs(self) -> Needs:
        return Needs.of(file.path for file in find_files([*self.options.data, *self.options.test]))

    def scenario(self) -> Scenario:
        options = self.options
        data, test = (tuple(self.base / path for path in paths) for paths in (options.data, options.test))
        key = (self.sweep, options.model, data or (options.sites, options.seed), test)
        if key not in _last_read:
            _last_read.clear()
            _last_read[key] = read_sources(replace(options, data=data, test=test))
        return build_scenario(options, _last_read[key])


@dataclass(frozen=True)
class Finished:
    run: Run
    directory: Path
    kept: bool
    """Whether it was there already."""


class Sweep:
    """Each set-up under each defence and seed. Wrong names and bad files are refused before any run starts."""

    def __init__(
        self, setups: Sequence[ScenarioOptions], defences: Sequence[str], seeds: Sequence[int]
    ) -> None:
        base, sweep = Path.cwd(), secrets.token_hex(8)
        planned: list[tuple[RunSettings, Simulation]] = []
        for setup in setups:
            first = Simulation(
                options=replace(setup, seed=seeds[0]), defence=defences[0], base=base, sweep=sweep
            )
            scenario = first.scenario()
            for defence in defences:
                rounds_of(scenario, defence)
            for seed, defence in product(seeds, defences):
                options = replace(setup, seed=seed)
                task = first.model_copy(update={"options": options, "defence": defence})
                planned.append((settings_of(replace(scenario, options=options), defence), task))
        # Runs that read the same flows come together, and an interrupted sweep has whole seeds.
        planned.sort(key=lambda each: (each[1].options.model, each[1].options.seed))
        self.runs = {settings.name: (settings, task) for settings, task in planned}

    def run(
        self, directory: Path, scheduler: str | None = None, jobs: int | None = None
    ) -> Iterator[Finished]:
        """The runs that `directory` holds, and then the others as they finish."""
        directory.mkdir(parents=True, exist_ok=True)
        tasks, work = [], 0
        for name, (settings, task) in self.runs.items():
            if (record := directory / name / RUN_FILE).is_file():
                run = read_runs([record])[0]
                if run.settings != settings:
                    raise CliError(f"{record.parent} holds a run with other settings; choose another --dir.")
                yield Finished(run, record.parent, kept=True)
            else:
                tasks.append(task)
                work += settings.options.rounds * (settings.options.sites or 1)
        with open_pool(scheduler, jobs, worthwhile=min(len(tasks), work // _SITE_ROUNDS_A_PROCESS)) as pool:
            for records in pool.as_finished(tasks, RunFiles):
                yield _store(records, directory)


def _store(records: RunFiles, directory: Path) -> Finished:
    run = Run.model_validate_json(records.files[RUN_FILE])
    folder = directory / run.settings.name
    folder.mkdir(exist_ok=True)
    # The run's own file goes last, since it is what marks the run as finished.
    for name in sorted(records.files, key=lambda name: name == RUN_FILE):
        write_durably(folder / Path(name).name, records.files[name])
    return Finished(run, folder, kept=False)
