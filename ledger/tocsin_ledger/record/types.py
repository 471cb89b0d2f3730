"""What the ledger records about members, keys, proposals and rounds."""

from dataclasses import dataclass, field

from tocsin_ledger.blobs.blob import Blob, Posting
from tocsin_ledger.rules import Rules, for_version
from tocsin_ledger.terms import Ending, Phase, Role, Verdict, sites_of


@dataclass
class Member:
    number: int
    account: str
    role: Role
    name: str
    """Chosen by the member: untrusted text."""
    encryption_key: bytes
    present: bool = True
    resting: bool = False
    peer: str = ""
    """The multiaddr that it announced for its IPFS node: untrusted text."""


@dataclass(frozen=True)
class Key:
    epoch: int
    modulus: bytes
    keyholders: int
    ceremony: Blob
    """The wrapped shares. Keyholders pin it; bundles leave it out."""

    @property
    def threshold(self) -> int:
        return self.keyholders.bit_count() // 2 + 1

    def holder(self, site: int) -> int:
        """A keyholder's place in the ceremony."""
        return sites_of(self.keyholders).index(site)


@dataclass(frozen=True, slots=True)
class SharesPosting(Posting):
    invalid: int
    unfetched: int


@dataclass(frozen=True, slots=True)
class AlertsPosting(Posting):
    time: int
    recipients: int
    """The members present when it was posted."""


@dataclass(frozen=True, slots=True)
class ScoreReport:
    sums: bytes
    opened: int
    scores: bytes
    transaction: bytes


@dataclass(frozen=True, slots=True)
class Ballot:
    candidates: tuple[bytes, ...]
    scores: bytes
    transaction: bytes


@dataclass(frozen=True)
class Judgement:
    sums: bytes
    opened: int
    verdicts: tuple[Verdict, ...]
    weights: tuple[int, ...]


@dataclass(frozen=True)
class Trust:
    """`levels[i]` is site i's trust, out of `TRUST_SCALE`."""

    levels: tuple[int, ...] = ()
    excluded: int = 0


@dataclass
class ModelRecord:
    round: int
    """The round that committed it, or 0 for the first model."""
    hash: bytes
    transaction: bytes
    checkpoints: list[Posting] = field(default_factory=list)
    """The first model's is posted by no member, and has the number -1."""


@dataclass
class Round:
    """Sets of sites and of cohorts are bitmaps. Postings are keyed by member, in the order they came."""

    number: int
    key: Key
    parent: ModelRecord
    sites: int
    cohorts: tuple[int, ...]
    scorers: int
    first_block: int
    version: int = 1
    phase: Phase = Phase.IDLE
    deadline: int = 0
    opened_at: dict[Phase, int] = field(default_factory=dict)
    trust_before: Trust = Trust()
    updates: dict[int, Posting] = field(default_factory=dict)
    shares: dict[int, SharesPosting] = field(default_factory=dict)
    openings: dict[int, Posting] = field(default_factory=dict)
    reports: dict[int, ScoreReport] = field(default_factory=dict)
    judgement: Judgement | None = None
    ballots: dict[int, Ballot] = field(default_factory=dict)
    step: int = 0
    model: ModelRecord | None = None
    trust_after: Trust = Trust()
    ending: Ending | None = None
    missed: int = 0
    invalid: int = 0
    ended_at: int = 0
    last_block: int = 0

    @property
    def rules(self) -> Rules:
        """Those of this round's ledger, which may be older than the newest."""
        return for_version(self.version)

    def cohort_of(self, site: int) -> int | None:
        return next((i for i, roster in enumerate(self.cohorts) if roster >> site & 1), None)

    def whole_cohorts(self) -> list[int]:
        """The cohorts whose every site has submitted."""
        return [
            i for i, roster in enumerate(self.cohorts) if all(s in self.updates for s in sites_of(roster))
        ]

    def openable_cohorts(self) -> list[int]:
        """The whole cohorts for which a keyholder majority claims to have given shares."""
        return [cohort for cohort in self.whole_cohorts() if self._given(cohort) >= self.key.threshold]

    def awaited_cohorts(self) -> list[int]:
        """The whole cohorts that the keyholders still to come could help to open."""
        late = self.key.keyholders.bit_count() - len(self.shares)
        return [c for c in self.whole_cohorts() if late and self._given(c) + late >= self.key.threshold]

    def _given(self, cohort: int) -> int:
        return sum(not (p.invalid | p.unfetched) & self.cohorts[cohort] for p in self.shares.values())

    def awaited(self) -> list[int]:
        """The sites that are due in the current phase and have not acted."""
        due, acted = {
            Phase.IDLE: (0, {}),
            Phase.SUBMIT: (sum(self.cohorts), self.updates.keys()),
            Phase.OPEN: (self.key.keyholders, self.shares.keys()),
            Phase.SCORE: (self.scorers, self.reports.keys()),
            Phase.COMMIT: (self.scorers, self.ballots.keys()),
        }[self.phase]
        return [site for site in sites_of(due) if site not in acted]
