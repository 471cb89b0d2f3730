"""What the ledger records about members, keys, proposals and rounds."""

from dataclasses import dataclass, field
from typing import Self

from tocsin_ledger.blobs.blob import Blob, Posting
from tocsin_ledger.rules import Rules, for_version
from tocsin_ledger.rules.v2.contracts import scalars_of, unpack_standing
from tocsin_ledger.rules.v2.types import Standing
from tocsin_ledger.terms import Ending, Phase, Role, Verdict, bitmap_of, sites_of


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
class HolderKey:
    """A keyholder's own key, as it published it. The contract has not checked the proof."""

    modulus: bytes
    proof: bytes
    time: int


@dataclass(frozen=True)
class Key:
    """The keyholders of an epoch, and their keys at one moment."""

    epoch: int
    keyholders: int
    bits: int = 0
    published: dict[int, HolderKey] = field(default_factory=dict, hash=False)
    modulus: bytes = b""
    """In version 1, the one key that a dealer split."""
    ceremony: Blob | None = None
    """In version 1, the wrapped shares. Bundles leave it out."""

    @property
    def keyed(self) -> int:
        """The keyholders that can take part."""
        return self.keyholders if self.ceremony else bitmap_of(self.published)

    @property
    def ready(self) -> bool:
        return self.keyed.bit_count() >= self.threshold

    @property
    def threshold(self) -> int:
        return self.keyholders.bit_count() // 2 + 1

    def holder(self, site: int) -> int:
        """A keyholder's place among them all."""
        return sites_of(self.keyholders).index(site)


@dataclass(frozen=True, slots=True)
class UpdatePosting(Posting):
    commitment: tuple[int, int] = (0, 0)
    """Version 1 has none."""


@dataclass(frozen=True, slots=True)
class OpenedSum:
    """A cohort's sum, which the contract has checked against its sites' commitments."""

    member: int
    transaction: bytes
    data: bytes

    @property
    def scalars(self) -> list[int]:
        """The blinding is the last."""
        return scalars_of(self.data)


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
    """In version 1, the hash of the sums that the scorer saw."""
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
    aside: int = 0
    """The scorers whose objections do not count."""


@dataclass(frozen=True)
class Trust:
    """`levels[i]` is site i's trust, out of `TRUST_SCALE`."""

    levels: tuple[int, ...] = ()
    excluded: int = 0
    packed: tuple[int, ...] = ()
    """From version 2, the whole standings."""

    @classmethod
    def of(cls, packed: tuple[int, ...]) -> Self:
        standings = list(map(unpack_standing, packed))
        excluded = bitmap_of(site for site, standing in enumerate(standings) if standing.excluded)
        return cls(tuple(standing.trust for standing in standings), excluded, packed)

    @property
    def standings(self) -> list[Standing]:
        return list(map(unpack_standing, self.packed))


@dataclass(frozen=True)
class Refutation:
    member: int
    round: int
    """The one that committed the false model."""
    transaction: bytes
    faulty: int
    """The scorers that named it."""


@dataclass
class ModelRecord:
    round: int
    """The round that committed it, or 0 for the first model."""
    hash: bytes
    transaction: bytes
    checkpoints: list[Posting] = field(default_factory=list)
    """The first model's is posted by no member, and has the number -1."""
    recipe: bytes = b""
    """What a member shows the contract in order to dispute it."""
    refutation: Refutation | None = None
    """Of this model, or of one that it descends from."""
    shown: bytes = b""
    """Its checkpoint, if that was shown on chain to refute its child."""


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
    resting: int = 0
    regroup: bool = False
    phase: Phase = Phase.IDLE
    revealing: bool = False
    """Whether the scorers' pledges for this phase are in."""
    stage_started: int = 0
    deadline: int = 0
    opened_at: dict[Phase, int] = field(default_factory=dict)
    trust_before: Trust = Trust()
    updates: dict[int, UpdatePosting] = field(default_factory=dict)
    shares: dict[int, SharesPosting] = field(default_factory=dict)
    openings: dict[int, Posting] = field(default_factory=dict)
    """Version 1's, which the contract did not check."""
    sums: dict[int, OpenedSum] = field(default_factory=dict)
    """By cohort."""
    pledges: dict[Phase, dict[int, bytes]] = field(
        default_factory=lambda: {Phase.SCORE: {}, Phase.COMMIT: {}}
    )
    reports: dict[int, ScoreReport] = field(default_factory=dict)
    judgement: Judgement | None = None
    ballots: dict[int, Ballot] = field(default_factory=dict)
    step: int = 0
    model: ModelRecord | None = None
    trust_settled: Trust = Trust()
    """What the round itself left. `trust_after` also has what refutations cost, up to the next round."""
    trust_after: Trust = Trust()
    ending: Ending | None = None
    missed: int = 0
    invalid: int = 0
    faulty: int = 0
    """The scorers that pledged and did not reveal."""
    ended_at: int = 0
    last_block: int = 0

    @property
    def rules(self) -> Rules:
        """Those of this round's ledger, which may be older than the newest."""
        return for_version(self.version)

    @property
    def commitments(self) -> dict[int, tuple[int, int]]:
        return {site: update.commitment for site, update in self.updates.items()}

    @property
    def opened(self) -> int:
        return self.judgement.opened if self.judgement else bitmap_of(self.sums)

    @property
    def standings_before(self) -> list[Standing]:
        return self.trust_before.standings

    @property
    def standings_after(self) -> list[Standing]:
        return self.trust_after.standings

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
        late = self.key.keyed.bit_count() - len(self.shares)
        return [c for c in self.whole_cohorts() if late and self._given(c) + late >= self.key.threshold]

    def _given(self, cohort: int) -> int:
        return sum(not (p.invalid | p.unfetched) & self.cohorts[cohort] for p in self.shares.values())

    def awaited(self) -> list[int]:
        """The sites that the current stage waits for."""
        if self.version == 1 or self.revealing or self.phase < Phase.SCORE:
            silent = 0
        elif self.phase is Phase.SCORE:
            silent = sum(self.cohorts) & ~bitmap_of(self.updates)
        else:
            silent = ~bitmap_of(self.reports)
        return sites_of(self._yet_to_act() & ~silent)

    def is_due(self, site: int) -> bool:
        """Whether it may act in the current stage, and has not."""
        return bool(self._yet_to_act() >> site & 1)

    def _yet_to_act(self) -> int:
        if self.phase is Phase.IDLE:
            return 0
        if self.phase is Phase.SUBMIT:
            return sum(self.cohorts) & ~bitmap_of(self.updates)
        if self.phase is Phase.OPEN:
            return self.key.keyed & ~bitmap_of(self.shares)
        pledged = bitmap_of(self.pledges[self.phase])
        revealed = bitmap_of(self.reports if self.phase is Phase.SCORE else self.ballots)
        if self.revealing:
            return pledged & ~revealed
        withheld = bitmap_of(self.pledges[Phase.SCORE]) & ~bitmap_of(self.reports)
        return self.scorers & ~(pledged | revealed | withheld)
