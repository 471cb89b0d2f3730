"""A federation on a real chain and IPFS whose members do exactly what a test says. Nobody trains."""

from dataclasses import dataclass

import numpy as np
from tocsin_ledger.governance.ceremony import Ceremony
from tocsin_sealing.testing import deal_insecure_key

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
from tocsin_ledger.rounds.checkpoints import encode_checkpoint, hash_of
from tocsin_ledger.rounds.envelopes import Envelopes
from tocsin_ledger.rounds.sums import RoundSums
from tocsin_ledger.rules import Score, encode_scores, interface
from tocsin_ledger.terms import Phase, Terms, bitmap_of, sites_of
from tocsin_sealing import Sealer, give_share, multiply, new_wrapping_key, wrap_share, wrapping_public_key

WEIGHTS = 16
GOOD, NEUTRAL, HARMFUL = -10, 0, 60
_KEYS = {}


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
        self.chain, self.shelf, self.key_shares = Chain(chain.rpc_url), Shelf(), {}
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
            ceremony=self.ceremony([0, 1, 2]),
        )

    def newcomer(self, name, role="site"):
        account = new_account()
        self.admin.send(account.address, value=10**21)
        request = JoinRequest.make(account, name, role, wrapping_public_key(new_wrapping_key()))
        return Actor(Sender(self.chain, account), request)

    def ceremony(self, holders):
        seed = len(self.key_shares)
        if (seed, len(holders)) not in _KEYS:
            _KEYS[seed, len(holders)] = deal_insecure_key(2048, len(holders), seed)[:2]
        key, shares = _KEYS[seed, len(holders)]
        modulus = int(key.n).to_bytes(key.width)
        self.key_shares[modulus] = dict(zip(holders, shares, strict=True))
        wrapped = {
            self.actors[site].request.account: wrap_share(
                share, self.actors[site].request.encryption_key, b""
            )
            for site, share in self.key_shares[modulus].items()
        }
        return Ceremony(modulus=modulus, shares=wrapped)

    def believe_the_chain(self):
        """Members stop at a forgery, and the cast must play on for the audit to find it."""
        self.federation.follower = ChainFollower(self.chain, self.federation.addresses, wary=False)

    def impersonate(self, call):
        self.believe_the_chain()
        digest = self.chain.request("eth_sendTransaction", call)
        eventually(lambda: self.chain.request("eth_getTransactionReceipt", digest))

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
        sums.check_updates()
        return sums

    def sealed(self, site):
        history = self.history
        envelopes = Envelopes(history, history.latest)
        plaintexts = envelopes.packing.pack(self.random.integers(-3, 4, WEIGHTS), envelopes.key.bits)
        sealed = Sealer(envelopes.key).seal(plaintexts, envelopes.context(site))
        return envelopes.encode_update(site, sealed, self.actors[site].sender.account)

    def submit(self, sites=None, data=None):
        round_ = self.round
        for site in round_.awaited() if sites is None else sites:
            blob = self.put(data or self.sealed(site))
            self.call(site, "Rounds", "submit", round_.number, blob.hash, blob.cid)

    def share(self, sites=None, invalid=0, data=None):
        sums = self.sums()
        round_, key = sums.round, sums.envelopes.key
        invalid |= bitmap_of(sums.bad_updates)
        rosters = {c: sites_of(round_.cohorts[c]) for c in round_.whole_cohorts()}
        products = {
            cohort: multiply(key, [sums.checked[site] for site in roster])
            for cohort, roster in rosters.items()
            if all(site in sums.checked and not invalid >> site & 1 for site in roster)
        }
        for site in round_.awaited() if sites is None else sites:
            own = self.key_shares[round_.key.modulus][site]
            shares = {cohort: give_share(key, own, product) for cohort, product in products.items()}
            blob = self.put(data or sums.envelopes.shares.encode(shares))
            marks = invalid, bitmap_of(sums.unfetched())
            self.call(site, "Rounds", "share", round_.number, blob.hash, blob.cid, *marks)

    def opened(self):
        sums = self.sums()
        sums.open_from_shares(sums.round.openable_cohorts())
        return sums

    def post_opening(self, member=0, change=lambda openings: openings, data=None):
        sums = self.opened()
        blob = self.put(data or sums.envelopes.openings.encode(change(sums.openings)))
        self.call(member, "Rounds", "postOpening", sums.round.number, blob.hash, blob.cid)

    def score(self, sites=None, levels=(GOOD,) * 128, digest=None, opened=None):
        sums = self.opened()
        round_ = sums.round
        scores = encode_scores(Score(level, level) for level in levels[: len(round_.cohorts)])
        claim = digest or sums.hash(sums.openings), bitmap_of(sums.openings) if opened is None else opened
        for site in round_.awaited() if sites is None else sites:
            self.call(site, "Rounds", "score", round_.number, *claim, scores)

    def vote(self, sites=None, level=GOOD, candidates=None):
        round_ = self.round
        candidates = candidates or self.opened().candidates(self.weights[round_.parent.hash])
        self.weights |= {hash_of(each): each for each in candidates}
        scores = encode_scores([Score(level, level)] * rules.STEPS)
        for site in round_.awaited() if sites is None else sites:
            self.call(site, "Rounds", "vote", round_.number, list(map(hash_of, candidates)), scores)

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

    def play(self, levels=(GOOD,) * 128):
        """What is left of one honest round."""
        self.start()
        round_ = self.round
        if round_.phase is Phase.SUBMIT:
            self.submit()
        if self.round is round_ and round_.phase is Phase.OPEN:
            self.share()
            self.post_opening()
        if self.round is round_ and round_.phase is Phase.SCORE:
            self.score(levels=levels)
        if self.round is round_ and round_.phase is Phase.COMMIT:
            self.vote()
            self.post_checkpoint()
        return round_

    def export(self, path):
        self.federation.poll()
        export_bundle(self.federation, path)
        return path

    def audit(self, folder, **options):
        return audit_bundle(self.export(folder / "ledger.zip"), **options)


def said(findings):
    return {(finding.round, finding.member, finding.rule) for finding in findings}
