"""A federation on a real chain and IPFS whose members do exactly what a test says. Nobody trains."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tests.support.chains import eventually
from tocsin_ledger import rules
from tocsin_ledger.audit import audit_bundle
from tocsin_ledger.blobs.blob import Blob, raw_cid, sha256
from tocsin_ledger.blobs.ipfs import Ipfs
from tocsin_ledger.bundle import export_bundle
from tocsin_ledger.errors import Unreachable
from tocsin_ledger.ethereum.accounts import new_account, read_account
from tocsin_ledger.ethereum.rpc import Chain
from tocsin_ledger.governance import changes
from tocsin_ledger.governance.join_request import JoinRequest
from tocsin_ledger.member.follower import ChainFollower
from tocsin_ledger.member.sender import Sender
from tocsin_ledger.record.charter import Charter
from tocsin_ledger.record.rebuilding import candidates_of, refuting_calls
from tocsin_ledger.rounds.checkpoints import encode_checkpoint, hash_of
from tocsin_ledger.rounds.envelopes import Envelopes, owner_of
from tocsin_ledger.rounds.sums import RoundSums
from tocsin_ledger.rules import Score, encode_scores, interface
from tocsin_ledger.terms import Phase, Terms, sites_of
from tocsin_sealing import SCALAR_BITS, PrivateKey, Sealer, new_wrapping_key, wrapping_public_key
from tocsin_sealing.commitments import generator

WEIGHTS = 16
GOOD, HARMFUL = Score(-10, -10), Score(30, 30, True, True)


@cache
def key_of(site):
    return PrivateKey.generate(2048)


@dataclass
class Actor:
    sender: Sender
    request: JoinRequest


class Shelf(dict):
    """Every blob that the cast made, so that its own play never waits for IPFS."""

    def get(self, blob, limit):
        if blob.hash not in self:
            raise Unreachable("Nobody made that blob.")
        blob.check(self[blob.hash], limit)
        return self[blob.hash]


def absent_blob(label):
    digest = sha256(label)
    return Blob(digest, raw_cid(digest))


class Cast:
    def __init__(self, chain, ipfs_api, *, sites=3, cohort_size=3, interval=0, rounds=0, model=None):
        self.chain, self.shelf, self.pledged = Chain(chain.rpc_url), Shelf(), {}
        self.admin = Sender(self.chain, read_account(chain.faucet_key))
        self.actors = [self.newcomer(f"site-{i}") for i in range(sites)]
        self.random = np.random.default_rng(list(self.actors[0].sender.account.key))
        first = (self.random.integers(-999, 999, WEIGHTS) / 2**16).astype(np.float32)
        self.weights = {hash_of(first): first}
        self.federation = changes.deploy(
            self.admin,
            Ipfs(ipfs_api, fetch_seconds=0.3),
            charter=Charter(model=model or {}, training={}, weight_count=WEIGHTS, cohort_size=cohort_size),
            weights=first,
            terms=Terms(cohort_size, 600, interval, rounds),
            founders=[actor.request for actor in self.actors],
            keyholders=[actor.request.account for actor in self.actors[:3]],
        )
        self.publish_keys()

    def newcomer(self, name, role="site"):
        account = new_account()
        self.admin.send(account.address, value=10**21)
        request = JoinRequest.make(account, name, role, wrapping_public_key(new_wrapping_key()))
        return Actor(Sender(self.chain, account), request)

    def believe_the_chain(self):
        """Members stop at a forgery, and the cast must play on for the audit to find it."""
        self.federation.follower = ChainFollower(self.chain, self.federation.addresses, wary=False)

    def impersonate(self, call):
        self.believe_the_chain()
        digest = self.chain.request("eth_sendTransaction", call)
        eventually(lambda: self.chain.request("eth_getTransactionReceipt", digest))

    def publish_keys(self):
        key = self.history.key
        for site in sites_of(key.keyholders):
            proof = key_of(site).prove(owner_of(self.federation.addresses, self.actors[site].request.account))
            self.call(site, "Members", "publishKey", key.epoch, key_of(site).public.modulus, proof)

    @property
    def history(self):
        self.federation.poll()
        return self.federation.history

    @property
    def round(self):
        return self.history.latest

    def call(self, who, contract, function, *arguments, despite=()):
        sender = who if isinstance(who, Sender) else self.actors[who].sender
        address = getattr(self.federation.addresses, contract.lower())
        return sender.send(address, interface(contract).encode_call(function, *arguments), despite=despite)

    def put(self, data):
        if isinstance(data, Blob):
            return data
        self.shelf[sha256(data)] = data
        return self.federation.ipfs.put(data)

    def approve(self, proposal):
        key = self.history.key
        for site in sites_of(key.keyholders)[: key.threshold]:
            self.call(
                site, "Members", "approve", proposal, self.federation.history.proposals[proposal].digest
            )
        self.federation.poll()

    def advance(self):
        round_ = self.round
        moment = (round_.number, round_.phase) if round_ else (0, 0)
        self.call(self.admin, "Rounds", "advance", *moment, despite=["TooEarly"])

    def expire(self):
        terms = self.history.terms
        self.chain.request("evm_increaseTime", max(terms.phase_seconds, terms.interval) + 1)
        self.advance()

    def sums(self):
        sums = RoundSums(self.history, self.round, self.shelf, lambda fault: None)
        sums.fetch_updates()
        return sums

    def sealed(self, site):
        """An update's bytes, and its commitment."""
        history = self.history
        envelopes = Envelopes(history, history.latest)
        scalars = envelopes.packing.pack(self.random.integers(-3, 4, WEIGHTS), SCALAR_BITS)
        sealed = Sealer().seal(envelopes.plan_of(site), site, scalars)
        return envelopes.encode_update(sealed, self.actors[site].sender.account), sealed.commitments[0]

    def submit(self, sites=None, data=None, commitment=None):
        round_ = self.round
        for site in round_.awaited() if sites is None else sites:
            posted, point = (data, commitment or generator(0)) if data else self.sealed(site)
            blob = self.put(posted)
            self.call(site, "Rounds", "submit", round_.number, blob.hash, blob.cid, point)

    def share(self, sites=None, invalid=0, data=None):
        sums = self.sums()
        round_ = sums.round
        for site in round_.awaited() if sites is None else sites:
            if self.round is round_ and round_.phase in (Phase.OPEN, Phase.SCORE):
                answer = sums.answer(site, key_of(site))
                totals = {c: t for c, t in answer.shares.totals.items() if not round_.cohorts[c] & invalid}
                blob = self.put(data or sums.envelopes.encode_shares(replace(answer.shares, totals=totals)))
                marks = answer.invalid | invalid, answer.unfetched
                self.call(site, "Rounds", "share", round_.number, blob.hash, blob.cid, *marks)

    def open(self, member=0, sums=None):
        round_ = self.round
        if round_.phase is Phase.OPEN:
            sums = sums or self.sums().open(set(round_.openable_cohorts()) - round_.sums.keys())
            for arguments in rules.opening_calls(round_.number, sums, round_.commitments):
                self.call(member, "Rounds", "open", *arguments)

    def pledge(self, sites=None, scores=(GOOD,) * 128, candidates=None):
        round_, hashes = self.round, ()
        if (phase := round_.phase) is Phase.COMMIT:
            models = candidates or candidates_of(
                self.history.charter, round_, self.weights[round_.parent.hash]
            )
            self.weights |= {hash_of(each): each for each in models}
            hashes = list(map(hash_of, models))
        report = encode_scores(scores[: len(hashes or round_.cohorts)])
        for site in round_.awaited() if sites is None else sites:
            salt = self.random.bytes(32)
            self.pledged[site] = ("vote", salt, hashes, report) if hashes else ("score", salt, report)
            moment = self.federation.addresses.rounds, round_.number, phase
            self.call(
                site,
                "Rounds",
                "pledge",
                round_.number,
                phase,
                rules.pledge_of(*moment, site, salt, report, hashes),
            )

    def reveal(self, sites=None):
        round_ = self.round
        for site in round_.awaited() if sites is None else sites:
            function, *said = self.pledged[site]
            self.call(site, "Rounds", function, round_.number, *said)

    def say(self, scores=(GOOD,) * 128, candidates=None):
        """What is left of a score or commit phase."""
        if not self.round.revealing:
            self.pledge(None, scores, candidates)
        self.reveal()

    def false_models(self):
        return [self.weights[self.round.parent.hash] + 1] * rules.STEPS

    def case(self, number):
        round_ = self.history.rounds[number]
        return refuting_calls(self.history.charter, round_, self.weights[round_.parent.hash])

    def plead(self, member, calls):
        for function, arguments in calls:
            self.call(member, "Rounds", function, *arguments)

    def post_checkpoint(self, member=0, data=None):
        model = self.history.model
        blob = self.put(data or encode_checkpoint(self.weights[model.hash]))
        self.call(member, "Rounds", "postCheckpoint", model.round, blob.cid)

    def post_alerts(self, member, data):
        blob = self.put(data)
        self.call(member, "Alerts", "post", blob.hash, blob.cid)

    def start(self):
        if self.round is None:
            self.advance()
        elif self.round.phase is Phase.IDLE:
            self.expire()

    def play(self, scores=(GOOD,) * 128, *, lying=False):
        """What is left of one round. Scorers that are `lying` all name a false model."""
        self.start()
        round_ = self.round
        if round_.phase is Phase.SUBMIT:
            self.submit()
        if self.round is round_ and round_.phase is Phase.OPEN:
            self.share()
            self.open()
        if self.round is round_ and round_.phase is Phase.SCORE:
            self.say(scores)
        if self.round is round_ and round_.phase is Phase.COMMIT:
            self.say(candidates=self.false_models() if lying else None)
            self.post_checkpoint(sites_of(self.history.present)[0])
        return round_

    def export(self, path):
        self.federation.poll()
        export_bundle(self.federation, path)
        return path

    def audit(self, folder, **options):
        return audit_bundle(self.export(folder / "ledger.zip"), **options)


def said(findings):
    return {(finding.round, finding.member, finding.rule) for finding in findings}
