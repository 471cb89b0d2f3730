"""What contracts/Members.sol and Alerts.sol do, step for step: a call's first event in, the rest out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from eth_abi import abi
from eth_abi.exceptions import DecodingError
from eth_utils.address import to_checksum_address
from eth_utils.crypto import keccak

from tocsin_ledger.errors import Broken
from tocsin_ledger.ethereum.accounts import signed_by
from tocsin_ledger.terms import PROPOSAL_TYPES, Change, Proposal, Role

Args = dict[str, Any]
Expected = Iterator[tuple[str, Args]]

MAX_PRESENT = 128
MAX_NUMBERS = 256
KEYHOLDERS = range(3, 8)
ALERT_BURST = 20
ALERT_SPACING = 30


def is_majority(part: int, whole: int) -> bool:
    return 2 * part.bit_count() > whole.bit_count()


def _require(condition: object, message: str, member: int | None = None) -> None:
    if not condition:
        raise Broken("membership", message, member)


@dataclass
class Membership:
    admin: str = ""
    nominee: str = ""
    paused: bool = False
    key_epoch: int = 0
    present: int = 0
    trainers: int = 0
    resting: int = 0
    keyholders: int = 0
    accounts: list[str] = field(default_factory=list)
    names: dict[str, str] = field(default_factory=dict)
    """The account that owns each name, by the name's bytes in hex."""
    proposed: int = 0
    proposals: dict[int, Proposal] = field(default_factory=dict)
    refilled_at: dict[int, int] = field(default_factory=dict)

    @property
    def line_up(self) -> int:
        return 0 if self.paused or not self.key_epoch else self.present & self.trainers & ~self.resting

    def require_present(self, member: int) -> None:
        _require(self.present >> member & 1, "It acted while it was not a member.", member)

    def play(self, name: str, args: Args, time: int) -> Expected:
        match name:
            case "AdminChanged":
                _require(args["admin"] == self.nominee or not self.admin, "The new admin was not nominated.")
                self.admin, self.nominee = args["admin"], ""
                self.proposals.clear()
            case "ChangeProposed":
                yield from self._propose(args["proposal"], args["change"], args["data"])
            case "ChangeApproved":
                yield from self._approve(args["proposal"], args["keyholder"], args["digest"])
            case "ChangeWithdrawn":
                _require(self.proposals.pop(args["proposal"], None), "The proposal withdrawn was not open.")
            case "MemberLeft":
                self._check_removable(args["member"])
                self.present &= ~(1 << args["member"])
            case "MemberRested":
                self.require_present(member := args["member"])
                self.resting = self.resting & ~(1 << member) | args["resting"] << member
            case "PeerAnnounced":
                self.require_present(args["member"])
            case "AlertsPosted":
                self._post_alerts(args["member"], args["time"], time)

    def _post_alerts(self, member: int, claimed: int, time: int) -> None:
        self.require_present(member)
        self.refilled_at[member] = max(self.refilled_at.get(member, 0), time) + ALERT_SPACING
        if claimed != time or self.refilled_at[member] > time + ALERT_BURST * ALERT_SPACING:
            raise Broken(
                "rate", "Its alert batch came too soon, or bears a time that is not its block's.", member
            )

    def _propose(self, number: int, change: int, data: bytes) -> Expected:
        _require(number == self.proposed and change < len(Change), f"Proposal {number} is out of order.")
        self.proposed += 1
        proposal = Proposal(number, Change(change), data)
        value = self._checked(proposal)
        if self.key_epoch:
            self.proposals[number] = proposal
        else:
            yield from self._make(proposal, value)

    def _approve(self, number: int, keyholder: int, digest: bytes) -> Expected:
        _require(self.keyholders >> keyholder & 1, "It approved a change and holds no key share.", keyholder)
        _require(number in self.proposals, f"It approved proposal {number}, which was not open.", keyholder)
        proposal = self.proposals[number]
        _require(digest == proposal.digest, f"It approved something else than proposal {number}.", keyholder)
        _require(not proposal.approvals >> keyholder & 1, f"It approved proposal {number} twice.", keyholder)
        proposal.approvals |= 1 << keyholder
        if is_majority(proposal.approvals, self.keyholders):
            del self.proposals[number]
            yield from self._make(proposal, self._checked(proposal))

    def _make(self, proposal: Proposal, value: Any) -> Expected:
        match proposal.change:
            case Change.ADMIT:
                yield "MemberAdmitted", self._admit(to_checksum_address(value[0]), *value[1:4])
            case Change.REMOVE:
                self.present &= ~(1 << value)
                yield "MemberRemoved", {"member": value}
            case Change.HANDOVER:
                self.nominee = to_checksum_address(value)
                yield "AdminNominated", {"nominee": self.nominee}
            case Change.NEW_KEY:
                modulus, self.keyholders, digest, cid = value
                self.key_epoch += 1
                self.proposals.clear()
                key = {"epoch": self.key_epoch, "modulus": modulus, "keyholders": self.keyholders}
                yield "KeySet", key | {"ceremony_hash": digest, "ceremony_cid": cid.decode(errors="replace")}
            case _:
                self.paused = proposal.change is Change.PAUSE
                yield "FederationPaused", {"paused": self.paused}
        yield "ChangeMade", {"proposal": proposal.number}

    def _admit(self, account: str, role: int, name: bytes, encryption_key: bytes) -> Args:
        if account not in self.accounts:
            self.accounts.append(account)
        member = self.accounts.index(account)
        self.names[name.hex()] = account
        self.present |= 1 << member
        self.resting &= ~(1 << member)
        self.trainers = self.trainers & ~(1 << member) | (role == Role.SITE) << member
        who = {"member": member, "account": account, "role": role, "name": name.decode(errors="replace")}
        return who | {"encryption_key": encryption_key}

    def _checked(self, proposal: Proposal) -> Any:
        if proposal.change not in PROPOSAL_TYPES:
            return None
        try:
            (value,) = abi.decode([PROPOSAL_TYPES[proposal.change]], proposal.data, strict=False)
        except (DecodingError, OverflowError):
            raise Broken("membership", f"Proposal {proposal.number} is not well formed.") from None
        if proposal.change is Change.ADMIT:
            self._check_request(to_checksum_address(value[0]), *value[1:])
        elif proposal.change is Change.REMOVE:
            self._check_removable(value)
        elif proposal.change is Change.NEW_KEY:
            self._check_key(*value[:2])
        return value

    def _check_request(self, account: str, role: int, name: bytes, key: bytes, signature: bytes) -> None:
        number = self.accounts.index(account) if account in self.accounts else len(self.accounts)
        _require(not self.present >> number & 1, "It was admitted while it was a member.", number)
        _require(self.present.bit_count() < MAX_PRESENT and number < MAX_NUMBERS, "The federation was full.")
        _require(name and self.names.get(name.hex(), account) == account, f"{account}'s name was not free.")
        fields = ["tocsin join request 1", account, role, name, key]
        digest = keccak(abi.encode(["string", "address", "uint8", "bytes", "bytes32"], fields))
        signed = role < len(Role) and signed_by(account, digest, signature)
        _require(signed, f"{account} did not sign the join request made for it.")

    def _check_removable(self, member: int) -> None:
        _require((self.present & ~self.keyholders) >> member & 1, "It left as a keyholder, or twice.", member)

    def _check_key(self, modulus: bytes, keyholders: int) -> None:
        sites = self.present & self.trainers
        _require(
            keyholders.bit_count() in KEYHOLDERS and not keyholders & ~sites, "Keyholders are 3 to 7 sites."
        )
        whole = len(modulus) in (256, 384) and modulus[0] >= 0x80 and modulus[-1] & 1
        _require(whole, "The key's modulus is not an odd number of 2048 or 3072 bits.")
