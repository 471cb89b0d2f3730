"""A round of version 2. Whatever one member can post is at worst a note: a finding takes a majority, or damage."""

from collections.abc import Mapping, Sequence

from tocsin_ledger.audit.evidence.base import RoundEvidence
from tocsin_ledger.record.rebuilding import candidates_of
from tocsin_ledger.rounds.checkpoints import Weights, hash_of
from tocsin_ledger.rounds.sums import RoundSums
from tocsin_ledger.terms import sites_of
from tocsin_sealing import CheckedUpdate


class SharingEvidence(RoundEvidence):
    def check(self, parent: Weights | None) -> Weights | None:
        round_ = self._round
        opened = sum(round_.cohorts[cohort] for cohort in round_.sums)
        self._fetch(opened)
        sums = RoundSums(self._history, round_, self, lambda f: self._note(f.kind, f.sentence, f.member))
        sums.fetch_updates()
        checked = sums.check_updates(sums.envelopes.keys)
        sums.check_keyholders()
        for site in sites_of(opened):
            # A majority vouched for it, and one honest keyholder among them would have checked its proofs.
            if site in sums.bad_updates or (site in checked and not checked[site].holders):
                self._find("update", "Its update was opened, though it is not valid.", site)
        self._check_marks(sums, checked)
        if parent is None or not round_.ballots:
            return None
        return self._check_ballots(candidates_of(self._history.charter, round_, parent))

    def opened_rosters(self) -> list[int]:
        return [
            self._round.cohorts[cohort] for cohort in {*self._round.sums, *self._round.openable_cohorts()}
        ]

    def _check_marks(self, sums: RoundSums, checked: Mapping[int, CheckedUpdate]) -> None:
        round_ = self._round
        for site, update in checked.items():
            accusers = [keyholder for keyholder, p in round_.shares.items() if p.invalid >> site & 1]
            # One proof serves all who second it, and it may be in a blob that is out of reach.
            upheld = any((keyholder, site) in sums.upheld for keyholder in round_.shares)
            if upheld or len(update.holders) < len(sums.envelopes.keys) or accusers - sums.shares.keys():
                continue
            for keyholder in accusers:
                if round_.invalid >> site & 1:
                    self._find(
                        "blame", f"It was among those who blamed site {site} for a valid update.", keyholder
                    )
                else:
                    self._note(
                        "blame", f"It marked the update of site {site} as invalid, with no proof.", keyholder
                    )

    def _check_ballots(self, candidates: Sequence[Weights]) -> Weights | None:
        round_, hashes = self._round, tuple(map(hash_of, candidates))
        for site, ballot in round_.ballots.items():
            if ballot.candidates != hashes:
                self._note("agreement", "It voted on other models than those that the sums give.", site)
        if round_.model and round_.model.hash == hashes[round_.step - 1]:
            return candidates[round_.step - 1]
        return None
