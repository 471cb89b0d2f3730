"""Each error of the contracts, as a sentence."""

from tocsin_ledger.errors import Refused
from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.ethereum.rpc import RpcError
from tocsin_ledger.rules import interface

SENTENCES = {
    "AlreadyActed": "Member {member} has already done that in this round.",
    "AlreadyApproved": "This keyholder has already approved proposal {proposal}.",
    "AlreadyMember": "{account} is already a member.",
    "BadCid": "A CID of {length} bytes is too long.",
    "BadJoinSignature": "The join request was not signed by {account}.",
    "BadKey": "The key is not an odd modulus of 2048 or 3072 bits.",
    "BadKeyholders": "A key needs 3 to 7 keyholders, each a site that is a member now.",
    "BadLength": "A report or ballot of length {length} does not fit this round.",
    "BadName": "A name takes 1 to 64 bytes.",
    "BadPeer": "An IPFS address of {length} bytes is too long.",
    "BadTerms": "Cohorts take 1 site or 3 to 8, and a phase at least a second.",
    "CannotStart": "No round can start: the federation is paused, has finished or has too few sites.",
    "FederationFull": "A federation holds 128 members at once, and 256 in its life.",
    "NameTaken": "Another account has the name {name!r}.",
    "NoSuchMember": "There is no member {member}.",
    "NotAdmin": "Only the admin may do that, and {caller} is not the admin.",
    "NotDue": "Member {member} has no part in this phase.",
    "NotKeyholder": "Only a keyholder may do that, and {caller} is not one.",
    "NotLatestModel": "Round {round} did not commit the latest model.",
    "NotMember": "{account} is not a member.",
    "NotNominee": "{caller} has not been nominated as admin.",
    "NotWhole": "The report names a cohort that was not whole.",
    "OtherProposal": "Proposal {proposal} is not the change that was shown.",
    "ProposalNotOpen": "Proposal {proposal} is not open.",
    "StillKeyholder": "Member {member} is a keyholder: first run `tocsin keygen` for a key without it.",
    "TooEarly": "The phase has not expired yet.",
    "TooManyBatches": "This member has posted too many alert batches for now.",
    "WrongMoment": "The federation has moved on, to round {round}.",
}


def refusal(error: RpcError) -> Refused | None:
    """The contract's reason, if this error is a revert."""
    data = error.data.get("result") or error.data.get("data") if isinstance(error.data, dict) else error.data
    if isinstance(data, str) and data.startswith("0x"):
        for contract in ("Rounds", "Members", "Alerts"):
            if decoded := interface(contract).decode_error(from_hex(data)):
                name, arguments = decoded
                return Refused(name, SENTENCES[name].format(**arguments))
    if "revert" in error.message.lower():
        return Refused("Reverted", "The contract refused a malformed call.")
    return None
