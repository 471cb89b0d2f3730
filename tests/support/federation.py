"""A real federation with a tiny model, whose members are stepped one by one inside the test's process."""

import time
from dataclasses import dataclass, replace
from functools import cache

from tocsin_aggregator.aggregator import Aggregator
from tocsin_cli.bench.scenario import build_scenario, charter_for
from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_detector.model.torch_runner import initial_weights
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.blobs.blob import Blob
from tocsin_ledger.bundle import export_bundle
from tocsin_ledger.errors import Refused
from tocsin_ledger.ethereum.accounts import read_account
from tocsin_ledger.member.duties import DutyRunner
from tocsin_ledger.member.model_store import ROUNDS_KEPT
from tocsin_ledger.terms import Phase, Terms
from tocsin_node.admin import founding
from tocsin_node.learning.fixed_traffic import PreparedTraffic
from tocsin_node.member.directory import Directory
from tocsin_node.rounds.duties import node_duties
from tocsin_system.errors import KNOWN_ERRORS


@cache
def tiny_scenario(sites=3, attackers=0, attack="label-flip", cohort_size=3):
    """Synthetic traffic, and a model that fits in a few scalars."""
    options = ScenarioOptions(sites=sites, attackers=attackers, attack=attack, cohort_size=cohort_size)
    scenario = build_scenario(options)
    spec = scenario.spec.model_copy(update={"embedding": 4, "hidden": 2})
    weights = initial_weights(spec, 0)
    return replace(scenario, spec=spec, weights=weights, charter=charter_for(options, spec, len(weights)))


class StrictRunner(DutyRunner):
    """A bug fails the test at once, where a node would log it and try again."""

    def _note(self, name, error, earlier):
        if not isinstance(error, KNOWN_ERRORS):
            raise error
        super()._note(name, error, earlier)


@dataclass
class Member:
    """What `tocsin node run` or `tocsin aggregator run` holds, without the process."""

    directory: Directory

    def __post_init__(self):
        self.restart()

    def restart(self):
        directory = self.directory
        directory.state.mkdir(exist_ok=True)
        self.federation = federation = directory.federation(keep=ROUNDS_KEPT)
        if directory.settings.role == "aggregator":
            duties = Aggregator.at(federation, directory.state).duties()
        else:
            prepared = directory.settings.traffic.prepared
            duties = node_duties(
                federation,
                prepared and PreparedTraffic(directory.path / prepared, federation.history.charter),
                state=directory.state,
                model_file=directory.model_file,
            )
        self.duties = {duty.__name__: duty for duty in duties}
        self.loop = StrictRunner(federation, duties)

    def owner(self, duty):
        """The object behind a duty, such as the Site behind "submit_update"."""
        return self.duties[duty].__self__

    def do(self, duty):
        """One duty, with its errors raised and not logged."""
        self.federation.poll()
        self.duties[duty]()
        self.federation.poll()

    def replace(self, duty, misbehaviour=lambda: None):
        self.loop.duties = [misbehaviour if each.__name__ == duty else each for each in self.loop.duties]

    def post(self, function, data, *rest):
        """Calls "submit" or "share" in the round under way, with any bytes or blob."""
        federation = self.federation
        blob = data if isinstance(data, Blob) else federation.ipfs.put(data)
        federation.poll()
        federation.call("Rounds", function, federation.history.latest.number, blob.hash, blob.cid, *rest)


@dataclass
class Lab:
    admin: Directory
    scenario: object
    sites: list
    aggregator: Member | None

    def __post_init__(self):
        self.federation = self.admin.federation(keep=None)
        for site in self.sites:
            site.do("keep_key")

    @property
    def members(self):
        return [*self.sites, *([self.aggregator] if self.aggregator else [])]

    @property
    def history(self):
        self.federation.poll()
        return self.federation.history

    def start(self):
        """Starts the next round, if none is under way."""
        latest = self.history.latest
        if latest is None or latest.phase is Phase.IDLE:
            self.federation.call("Rounds", "advance", latest.number if latest else 0, 0, despite=["TooEarly"])
        return self.history.latest

    def skip_interval(self):
        """On a plain chain. Sites keep the interval by this host's clock too, so they forget their last turn."""
        self.federation.chain.request("evm_increaseTime", self.history.terms.interval)
        for site in self.sites:
            (site.directory.state / "pace.journal").unlink(missing_ok=True)

    def run_until(self, done, members=None, seconds=180):
        give_up = time.monotonic() + seconds
        while True:
            for member in members or self.members:
                if done(self.history):
                    return
                member.loop.step()
            assert time.monotonic() < give_up, [member.loop.troubles for member in self.members]
            time.sleep(0.02)

    def play(self, rounds=1, members=None):
        """Runs until that many more rounds have ended, and returns the last of them."""
        last = self.start().number + rounds - 1
        self.run_until(lambda h: last in h.rounds and h.rounds[last].ending is not None, members)
        return self.history.rounds[last]

    def run_to(self, phase, members=None):
        """Stops at the duty that opens the phase, so that nobody has acted in it."""
        number, give_up = self.start().number, time.monotonic() + 180
        while self.history.latest.phase is not phase:
            assert self.history.rounds[number].ending is None and time.monotonic() < give_up
            for member in members or self.members:
                member.federation.poll()
                for duty in member.loop.duties:
                    if member.federation.history.latest.phase is not phase:
                        try:
                            duty()
                        except Refused as refusal:
                            # The chain's clock may lag this host's. A member's own loop tries again too.
                            if refusal.error != "TooEarly":
                                raise
                        member.federation.poll()
        return self.history.latest

    def finish(self, members=None):
        number = self.history.latest.number
        self.run_until(lambda history: history.rounds[number].ending is not None, members)
        return self.history.rounds[number]

    def audit(self):
        self.federation.poll()
        export_bundle(self.federation, self.admin.path / "ledger.zip")
        return audit_bundle(self.admin.path / "ledger.zip")

    def settle(self):
        """Lets members pin, post the checkpoint and adopt. With no interval they also go on to the next round."""
        for member in reversed(self.members):
            member.loop.step()


def add_site(admin, name, data, role="site"):
    settings = {"role": role, "traffic": {"prepared": "flows.safetensors"} if data else {}}
    directory = founding.create_local_member(admin, name, name, settings)
    if data:
        data.save(directory.path / "flows.safetensors")
    return directory


def found(path, devnet, *, chain=None, aggregator=True, phase_seconds=600, interval=0, rounds=0, **scenario):
    """`chain` is a plain Anvil or Ganache to use with the devnet's IPFS. `scenario`: see `tiny_scenario`."""
    chain, scenario = chain or devnet, tiny_scenario(**scenario)
    admin = founding.create_admin(path, chain.rpc_url, devnet.ipfs_api, read_account(chain.faucet_key))
    paths = [add_site(admin, f"site-{i}", site).path for i, site in enumerate(scenario.sites)]
    if aggregator:
        founding.create_local_member(admin, "aggregator", "aggregator", {"role": "aggregator"})
    terms = Terms(scenario.charter.cohort_size, phase_seconds, interval, rounds)
    founding.deploy(admin, scenario.charter, scenario.weights, terms)
    sites = [Member(Directory(site)) for site in paths]
    return Lab(admin, scenario, sites, Member(Directory(path / "aggregator")) if aggregator else None)
