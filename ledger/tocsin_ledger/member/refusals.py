"""Each error of the contracts, as a sentence."""

from tocsin_ledger.errors import Refused
from tocsin_ledger.ethereum.abi import from_hex
from tocsin_ledger.ethereum.rpc import RpcError
from tocsin_ledger.rules import interface

SENTENCES = {
    "AccountHasCode": "{account} has delegated to a contract, and must undo that to act in the federation.",
    "AlreadyActed": "Member {member} has already done that in this round.",
    "AlreadyApproved": "This keyholder has already approved proposal {proposal}.",
    "AlreadyMember": "{account} is already a member.",
    "AlreadyOpen": "Those cohorts are open already.",
    "BadCid": "A CID of {length} bytes is too long.",
    "BadCommitment": "The commitment is not a point of the curve.",
    "BadJoinSignature": "The join request was not signed by {account}.",
    "BadKey": "The key is not an odd modulus of the size ordered, which is 2048 or 3072 bits.",
    "BadKeyholders": "A federation needs 3 to 7 keyholders, each a site that is a member now.",
    "BadLength": "A report or ballot of length {length} does not fit this round.",
    "BadName": "A name takes 1 to 64 bytes.",
    "BadPeer": "An IPFS address of {length} bytes is too long.",
    "BadProposal": "The proposal is not in the standard encoding.",
    "BadShape": "The model is too large for the contract to check.",
    "BadTerms": "Cohorts take 1 site or 3 to 8, and a phase at least a second.",
    "BadWeight": "The parent model holds a weight that is out of range or not a multiple of 2**-16.",
    "BrokenPledge": "That is not what member {member} pledged.",
    "CannotStart": "No round can start: the federation is paused, has finished or has too few sites.",
    "FederationFull": "A federation holds 128 members at once, and 256 in its life.",
    "ModelIsTrue": "The model does follow from its parent and the accepted sums.",
    "NameTaken": "Another account has the name {name!r}.",
    "NoCase": "This member has not accused that model.",
    "NoSuchMember": "There is no member {member}.",
    "NoTable": "There was too little gas to store the generators.",
    "NotAdmin": "Only the admin may do that, and {caller} is not the admin.",
    "NotDue": "Member {member} has no part in this phase.",
    "NotKeyholder": "Only a keyholder may do that, and {caller} is not one.",
    "NotLatestModel": "Round {round} did not commit the latest model.",
    "NotMember": "{account} is not a member.",
    "NotNominee": "{caller} has not been nominated as admin.",
    "NotRounds": "Only the Rounds contract may do that.",
    "NotStanding": "That model has fallen, or was never committed.",
    "NotVouched": "No majority of keyholders has posted totals for one of those cohorts.",
    "OtherEpoch": "The keyholders have been named anew, for epoch {epoch}.",
    "OtherProposal": "Proposal {proposal} is not the change that was shown.",
    "ProposalNotOpen": "Proposal {proposal} is not open.",
    "StillKeyholder": "Member {member} is a keyholder: first run `tocsin keygen` for keyholders without it.",
    "TooEarly": "The phase has not expired yet.",
    "TooManyBatches": "This member has posted too many alert batches for now.",
    "WrongEvidence": "The evidence is not the model's parent, its sums, or what they give.",
    "WrongMoment": "The federation has moved on, to round {round}.",
    "WrongSums": "The sums are not those of the committed updates.",
}


def refusal(error: RpcError) -> Refused | None:
    """The contract's reason, if this error is a revert."""
    data = error.data.get("result") or error.data.get("data") if isinstance(error.data, dict) else error.data
    if isinstance(data, str) and data.startswith("0x"):
        for contract in ("Rounds", "Members", "Alerts", "Verifier"):
            if decoded := interface(contract).decode_error(from_hex(data)):
                name, arguments = decoded
                return Refused(name, SENTENCES[name].format(**arguments))
    if "revert" in error.message.lower():
        return Refused("Reverted", "The contract refused a malformed call.")
    return None
