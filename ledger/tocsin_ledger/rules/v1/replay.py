"""Replays transactions: each event must come from a signed call, and be what the contracts' rules give."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from tocsin_ledger.errors import Broken, LedgerError
from tocsin_ledger.ethereum.abi import LedgerEvent
from tocsin_ledger.ethereum.blocks import Transaction
from tocsin_ledger.ethereum.transactions import created_by
from tocsin_ledger.rules.v1.cohorts import COHORT_SIZES
from tocsin_ledger.rules.v1.contracts import CREATED, interface
from tocsin_ledger.rules.v1.members import Args, Expected, Membership
from tocsin_ledger.rules.v1.rounds import Call, Machine
from tocsin_ledger.terms import Addresses, Terms, sites_of, words

VERSION = 1

Say = Callable[[str, str, int | None], None]
"""Takes a rule, a sentence and a member."""

# Every function but `advance` starts with one event that repeats its arguments.
_FUNCTIONS = {
    "UpdateSubmitted": "submit",
    "SharesPosted": "share",
    "OpeningPosted": "postOpening",
    "ScoresReported": "score",
    "BallotCast": "vote",
    "CheckpointPosted": "postCheckpoint",
    "AlertsPosted": "post",
    "AdminChanged": "acceptAdmin",
    "ChangeProposed": "propose",
    "ChangeApproved": "approve",
    "ChangeWithdrawn": "withdraw",
    "MemberLeft": "leave",
    "MemberRested": "rest",
    "PeerAnnounced": "announce",
}
_RULES = {
    "RoundStarted": "cohorts",
    "PhaseOpened": "phase",
    "CohortsJudged": "verdict",
    "ModelCommitted": "model",
    "TrustUpdated": "trust",
    "RoundEnded": "phase",
}


@dataclass
class Contracts:
    """All that the replay remembers."""

    versions: dict[str, set[int]] = field(default_factory=dict)
    """For each contract created so far, the ledger versions that have its code."""
    membership: Membership = field(default_factory=Membership)
    machine: Machine | None = None
    nonces: dict[str, int] = field(default_factory=dict)
    """The last nonce of each member and admin."""


class Replay:
    def __init__(self, addresses: Addresses, state: Contracts, find: Say, note: Say) -> None:
        self._addresses, self._state, self._find, self._note = addresses, state, find, note
        self._created = {getattr(addresses, name.lower()).lower(): name for name in CREATED}

    def play(
        self, transaction: Transaction, events: Sequence[tuple[str, LedgerEvent]], time: int
    ) -> Iterator[LedgerEvent]:
        """Gives back each event once it has been checked."""
        queue = deque(events)
        if events and not transaction.succeeded:
            raise Broken("event", "A transaction that failed has events.")
        if transaction.succeeded and (name := self._created.get(transaction.created or "")):
            yield from self._create(name, transaction, queue)
        elif not events:
            self._check_silent(transaction)
        direct = transaction.to in self._addresses.emitters()
        while queue:
            contract, event = queue[0]
            if direct and len(queue) < len(events):
                raise _unprompted(contract, event)
            if needed := {"Members", contract} - {"Alerts"} - self._state.versions.keys():
                raise Broken("code", f"No signed transaction creates the {min(needed)} contract.")
            if event.name in _RULES:
                expected = self._advance(transaction, direct, time)
            else:
                self._check_call(contract, event, transaction)
                expected = self._call(contract, event, time)
            yield from self._follow(expected, queue)

    def _create(
        self, name: str, transaction: Transaction, queue: deque[tuple[str, LedgerEvent]]
    ) -> Iterator[LedgerEvent]:
        state, addresses = self._state, self._addresses
        code = interface(name).bytecode
        if not transaction.data.startswith(code) or name in state.versions:
            raise Broken("code", f"The {name} contract does not have the code of ledger version {VERSION}.")
        state.versions[name] = {VERSION}
        if transaction.chain_id not in (None, addresses.chain_id):
            raise Broken("sender", f"The {name} contract was created for chain {transaction.chain_id}.")
        if name == "Members":
            if created_by(addresses.members, 1) != addresses.alerts.lower():
                raise Broken("code", "The Alerts contract is not the one that Members created.")
            state.membership.admin, state.nonces[transaction.sender] = transaction.sender, transaction.nonce
            yield from self._follow(iter([("AdminChanged", {"admin": transaction.sender})]), queue)
        elif name == "Rounds":
            if missing := set(CREATED) - state.versions.keys():
                raise Broken("code", f"No signed transaction creates the {min(missing)} contract.")
            args = interface(name).constructor.decode(transaction.data[len(code) :])
            if (args["members"], args["rules"]) != (addresses.members, addresses.rules):
                raise Broken("code", "The Rounds contract was built on other contracts than these.")
            terms = Terms(**args["terms"])
            if terms.cohort_size not in COHORT_SIZES or not terms.phase_seconds:
                raise Broken("event", "The Rounds contract was created on terms that no charter allows.")
            state.machine = Machine(terms)
            yield from self._follow(iter([("Deployed", {"version": VERSION, **args})]), queue)

    def _call(self, contract: str, event: LedgerEvent, time: int) -> Expected:
        membership, machine = self._state.membership, self._state.machine
        if event.name not in _FUNCTIONS:
            raise _unprompted(contract, event)
        # The whole call is played first, so that an event which it refuses goes no further.
        if machine and contract == "Rounds":
            following = list(Call(machine, membership, time).act(event.name, event.args))
        else:
            following = list(membership.play(event.name, event.args, time))
        return iter([(event.name, event.args), *following])

    def _advance(self, transaction: Transaction, direct: bool, time: int) -> Expected:
        """Anyone may move a phase on, through another contract too, so no sender is wrong."""
        machine = self._state.machine
        assert machine is not None
        moment = {"round": machine.round, "phase": machine.phase}
        if direct and self._arguments("Rounds", "advance", transaction) != moment:
            raise Broken("calldata", "The round moved on in a transaction that did not ask for that.")
        if not transaction.sender:
            self._find("sender", "The round was moved on by a transaction that nobody signed.", None)
        if not (expected := list(Call(machine, self._state.membership, time).advance())):
            raise Broken("phase", "The record goes on where no round could start.")
        return iter(expected)

    def _follow(self, expected: Expected, queue: deque[tuple[str, LedgerEvent]]) -> Iterator[LedgerEvent]:
        for name, args in expected:
            rule = _RULES.get(name, "event" if "round" in args or name == "Deployed" else "membership")
            if not queue or queue[0][1].name != name:
                found = queue[0][1].name if queue else "nothing"
                raise Broken(rule, f"The rules give {name} where the record has {found}.", args.get("member"))
            event = queue.popleft()[1]
            for key, value in args.items():
                if event.args[key] != value:
                    raise self._difference(rule, event, key, value, args.get("round"))
            yield event

    def _difference(
        self, rule: str, event: LedgerEvent, key: str, expected: Any, number: int | None
    ) -> Broken:
        found, member = event.args[key], _actor(event)
        if isinstance(expected, tuple) and len(expected) == len(found):
            index = next(i for i, value in enumerate(expected) if value != found[i])
            found, expected = found[index], expected[index]
            member = index if key == "trust" else None
            key = key if key == "trust" else f"{key}[{index}]"
        elif key in ("excluded", "missed", "invalid", "sites", "scorers"):
            member = sites_of(found ^ expected)[0]
        if isinstance(expected, IntEnum) and found in list(type(expected)):
            found = type(expected)(found)
        sentence = f"{event.name} has {key} {_shown(found)} where the rules give {_shown(expected)}."
        return Broken(rule, sentence, member, number)

    def _check_call(self, contract: str, event: LedgerEvent, transaction: Transaction) -> None:
        state, member = self._state, _actor(event)
        if (function := _FUNCTIONS.get(event.name)) is None:
            return
        if member is None:
            account, who = event.args.get("admin", state.membership.admin), "the admin"
        elif member < len(state.membership.accounts):
            account, who = state.membership.accounts[member], "this member"
        else:
            raise Broken("membership", f"{event.name} names member {member}, who was never admitted.")
        # Members sign to join, so only an admin that has never signed can be a contract, such as a multisig.
        can_sign = account in state.nonces or account in state.membership.accounts
        if not can_sign and transaction.sender and transaction.to not in self._addresses.emitters():
            self._note(
                "sender",
                f"The admin, {account}, acted through a contract, whose own rules are unchecked.",
                None,
            )
            return
        if transaction.sender != account or transaction.chain_id not in (None, self._addresses.chain_id):
            self._find(
                "sender",
                f"The transaction behind {event.name} was not signed by {who} for this chain.",
                member,
            )
            return
        if transaction.nonce <= state.nonces.get(account, -1):
            self._find("replay", f"The transaction behind {event.name} is a replay, or out of order.", member)
        state.nonces[account] = transaction.nonce
        arguments, said = (
            self._arguments(contract, function, transaction),
            {"id": event.args.get("proposal")} | event.args,
        )
        if arguments is None or any(said[key] != value for key, value in arguments.items()):
            self._find("calldata", f"{event.name} does not say what {who} signed.", member)

    def _check_silent(self, transaction: Transaction) -> None:
        contract = self._addresses.emitters().get(transaction.to)
        if contract and transaction.succeeded and self._state.machine:
            functions = interface(contract).functions
            for name in functions.keys() & {"advance", *_FUNCTIONS.values()}:
                if transaction.data[:4] == functions[name].topic[:4]:
                    accounts = self._state.membership.accounts
                    member = accounts.index(transaction.sender) if transaction.sender in accounts else None
                    raise Broken("event", f"A call to {name} succeeded, and its events are gone.", member)

    def _arguments(self, contract: str, function: str, transaction: Transaction) -> Args | None:
        signature = interface(contract).functions[function]
        if (
            self._addresses.emitters().get(transaction.to) != contract
            or transaction.data[:4] != signature.topic[:4]
        ):
            return None
        try:
            return signature.decode(transaction.data[4:])
        except LedgerError:
            return None


def _unprompted(contract: str, event: LedgerEvent) -> Broken:
    rule = _RULES.get(event.name, "membership" if contract == "Members" else "event")
    return Broken(rule, f"The record has {event.name} where the rules give nothing.", _actor(event))


def _actor(event: LedgerEvent) -> int | None:
    return next((event.args[key] for key in ("site", "member", "keyholder") if key in event.args), None)


def _shown(value: object) -> str:
    if isinstance(value, IntEnum):
        return f'"{words(value)}"'
    text = value.hex() if isinstance(value, bytes) else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."
