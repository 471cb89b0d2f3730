"""Drives the contracts directly on a plain Anvil, with made-up hashes in place of blobs."""

from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pytest
from tocsin_ledger.governance.ceremony import Ceremony

from tocsin_ledger.blobs.blob import raw_cid, sha256
from tocsin_ledger.blobs.ipfs import Ipfs
from tocsin_ledger.errors import Refused
from tocsin_ledger.ethereum.accounts import new_account, read_account
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.governance import changes
from tocsin_ledger.governance.join_request import JoinRequest
from tocsin_ledger.member.federation import Federation
from tocsin_ledger.member.sender import Sender
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.rules import STEPS, Score, encode_scores, interface
from tocsin_ledger.terms import Phase, sites_of

MODULUS = b"\xc3" * 256
HASH = sha256(b"a blob")
CID = raw_cid(HASH)
SUMS = sha256(b"the sums")
CANDIDATES = [sha256(bytes([step])) for step in range(STEPS)]
BETTER, SAME, WORSE = Score(-10, -10), Score(0, 0), Score(30, 30)


def request_of(account, name, role="site"):
    return JoinRequest.make(account, name, role, bytes(32))


def ceremony_of(accounts, modulus=MODULUS):
    return Ceremony(modulus=modulus, shares={account.address: b"" for account in accounts})


@contextmanager
def refused(error):
    with pytest.raises(Refused) as caught:
        yield
    assert caught.value.error == error


@dataclass
class Driver:
    admin: Federation
    accounts: list

    @classmethod
    def deploy(cls, chain, devnet, terms, sites=6, keyholders=3):
        """The last account is an aggregator's."""
        sender = Sender(Chain(chain.rpc_url), read_account(chain.faucet_key))
        accounts = [new_account() for _ in range(sites + 1)]
        changes.top_up(sender, [account.address for account in accounts])
        admin = changes.deploy(
            sender,
            Ipfs(devnet.ipfs_api),
            charter=Charter(model={}, training={}, weight_count=1),
            weights=np.zeros(1, np.float32),
            terms=terms,
            founders=[
                request_of(a, f"m{i}", "site" if i < sites else "aggregator") for i, a in enumerate(accounts)
            ],
            ceremony=ceremony_of(accounts[:keyholders]),
        )
        return cls(admin, accounts)

    @contextmanager
    def undone(self):
        snapshot = self.admin.chain.request("evm_snapshot")
        yield self
        self.admin.chain.request("evm_revert", snapshot)

    @property
    def history(self):
        self.admin.poll()
        return self.admin.history

    @property
    def round(self):
        return self.history.latest

    def stranger(self):
        account = new_account()
        changes.top_up(self.admin.sender, [account.address])
        return account

    def call(self, who, contract, function, *arguments):
        sender = Sender(self.admin.chain, self.accounts[who] if isinstance(who, int) else who)
        address = getattr(self.admin.addresses, contract.lower())
        return sender.send(address, interface(contract).encode_call(function, *arguments))

    def view(self, function, *arguments):
        rounds = interface("Rounds")
        data = self.admin.chain.call(self.admin.addresses.rounds, rounds.encode_call(function, *arguments))
        return list(rounds.decode_result(function, data).values())

    def approve(self, proposal, keyholders=(0, 1)):
        found = self.history.proposals.get(proposal)
        for keyholder in keyholders:
            self.call(keyholder, "Members", "approve", proposal, found.digest if found else HASH)

    def wait(self, seconds):
        self.admin.chain.request("evm_increaseTime", seconds)
        self.admin.chain.request("evm_mine")

    def advance(self):
        latest = self.round
        return self.admin.call(
            "Rounds", "advance", *((latest.number, latest.phase) if latest else (0, Phase.IDLE))
        )

    def expire(self):
        self.wait(self.history.terms.phase_seconds + 1)
        return self.advance()

    def each(self, sites, function, *arguments):
        latest = self.round
        sites = latest.awaited() if sites is None else sites
        return [self.call(site, "Rounds", function, latest.number, *arguments) for site in sites]

    def submit(self, sites=None):
        return self.each(sites, "submit", HASH, CID)

    def share(self, sites=None, invalid=0, unfetched=0):
        return self.each(sites, "share", HASH, CID, invalid, unfetched)

    def score(self, sites=None, scores=None, sums=SUMS, opened=None):
        latest = self.round
        opened = sum(1 << cohort for cohort in latest.whole_cohorts()) if opened is None else opened
        return self.each(
            sites, "score", sums, opened, encode_scores(scores or [BETTER] * len(latest.cohorts))
        )

    def vote(self, sites=None, scores=(BETTER,) * STEPS, candidates=CANDIDATES):
        return self.each(sites, "vote", candidates, encode_scores(scores))

    def reach(self, phase):
        if self.round is None:
            self.advance()
        while self.round.phase < phase:
            {Phase.SUBMIT: self.submit, Phase.OPEN: self.share, Phase.SCORE: self.score}[self.round.phase]()
        return self.round

    def roster(self, cohort):
        return sites_of(self.round.cohorts[cohort])
