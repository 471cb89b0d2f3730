"""A round of version 1, whose sums only its blobs can prove."""

from collections.abc import Sequence
from contextlib import suppress

from tocsin_ledger.audit.evidence.base import RoundEvidence
from tocsin_ledger.blobs.blob import BlobSource
from tocsin_ledger.errors import BadBlob, Unreachable
from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Round
from tocsin_ledger.rounds.checkpoints import Weights, hash_of
from tocsin_ledger.rounds.faults import Fault
from tocsin_ledger.rounds.v1.sums import ThresholdSums
from tocsin_ledger.rules.v1.replay import Say
from tocsin_ledger.terms import bitmap_of, sites_of


class ThresholdEvidence(RoundEvidence):
    def __init__(self, history: History, round_: Round, source: BlobSource, find: Say, note: Say) -> None:
        super().__init__(history, round_, source, find, note)
        self._sums = ThresholdSums(history, round_, self, self._on_fault)
        self._judged = sites_of(round_.judgement.opened) if round_.judgement else []
        self._needed = sum(round_.cohorts[cohort] for cohort in self._judged)
        self._hinted: set[int] = set()

    def check(self, parent: Weights | None) -> Weights | None:
        self._fetch(self._needed)
        self._sums.check_updates()
        self._check_marks()
        self._check_shares()
        self._check_openings()
        if not self._check_sums() or parent is None or not self._round.ballots:
            return None
        return self._check_ballots(self._sums.candidates(parent))

    def opened_rosters(self) -> list[int]:
        cohorts = {*self._judged, *self._round.openable_cohorts(), *self._hinted}
        return [self._round.cohorts[cohort] for cohort in cohorts]

    def _on_fault(self, fault: Fault) -> None:
        if fault.kind == "update" and self._needed >> fault.member & 1:
            self._find(
                "update", f"Its update was opened, though it is not valid. {fault.sentence}", fault.member
            )
        else:
            self._note(fault.kind, fault.sentence, fault.member)

    def _check_marks(self) -> None:
        round_, valid = self._round, bitmap_of(self._sums.checked)
        for keyholder, posting in round_.shares.items():
            for site in sites_of(posting.invalid & valid):
                if round_.invalid >> site & 1:
                    self._find(
                        "blame", f"It was among those who blamed site {site} for a valid update.", keyholder
                    )
                else:
                    self._note("blame", f"It marked the valid update of site {site} as invalid.", keyholder)

    def _check_shares(self) -> None:
        form = self._sums.envelopes.shares
        for keyholder, posting in self._round.shares.items():
            try:
                cohorts = form.decode(self.get(posting.blob, form.limit))
            except BadBlob as error:
                self._note("shares", str(error), keyholder)
            except Unreachable:
                continue
            else:
                for cohort in filter(self._must_stay_sealed, cohorts):
                    self._note(
                        "shares", f"It gave a share of cohort {cohort}, which had to stay sealed.", keyholder
                    )

    def _check_openings(self) -> None:
        round_, form = self._round, self._sums.envelopes.openings
        for member, posting in round_.openings.items():
            with suppress(BadBlob, Unreachable):
                for cohort in form.decode(self.get(posting.blob, form.limit)):
                    if self._must_stay_sealed(cohort):
                        self._note("opening", f"It opened cohort {cohort}, which had to stay sealed.", member)
        self._sums.open_from_hints(round_.whole_cohorts(), all_of_them=True)
        self._hinted = set(self._sums.openings)

    def _must_stay_sealed(self, cohort: int) -> bool:
        roster = sites_of(self._round.cohorts[cohort])
        return any(site not in self._round.updates or site in self._sums.bad_updates for site in roster)

    def _check_sums(self) -> bool:
        round_, sums, judgement = self._round, self._sums, self._round.judgement
        if judgement is None:
            return False
        sums.open_from_shares(self._judged)
        if lacking := sums.lacking(self._judged):
            for cohort in lacking:
                if all(site in sums.updates for site in sites_of(round_.cohorts[cohort])):
                    self._find(
                        "sums", f"Cohort {cohort} was judged, but no opening or shares prove its sum.", None
                    )
            return False
        proven = sums.hash(self._judged)
        for site, report in round_.reports.items():
            if report.opened == judgement.opened and report.sums != proven:
                if report.sums == judgement.sums:
                    self._find("agreement", "It agreed on sums that the round's updates do not give.", site)
                else:
                    self._note(
                        "agreement", "It scored other sums than the proven ones, and did not count.", site
                    )
        return proven == judgement.sums

    def _check_ballots(self, candidates: Sequence[Weights]) -> Weights | None:
        round_, hashes = self._round, tuple(map(hash_of, candidates))
        named = [ballot.candidates for ballot in round_.ballots.values()]
        for site, ballot in round_.ballots.items():
            if ballot.candidates == hashes:
                continue
            if 2 * named.count(ballot.candidates) > round_.scorers.bit_count():
                self._find("model", "It agreed on models that the sums and verdicts do not give.", site)
            else:
                self._note(
                    "agreement", "It voted on other models than the proven ones, and did not count.", site
                )
        if round_.model and round_.model.hash == hashes[round_.step - 1]:
            return candidates[round_.step - 1]
        return None
