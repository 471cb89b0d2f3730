"""What a federation is like now, for `status` and the explorer."""

from typing import Any

from tocsin_ledger.record.history import History
from tocsin_ledger.record.types import Member
from tocsin_ledger.rules.v2.contracts import unpack_standing
from tocsin_ledger.terms import TRUST_SCALE, Role, words


def assurances(history: History) -> list[str]:
    """What the federation's size and settings give it, and what they do not."""
    size = history.terms.cohort_size
    sites = sum(member.present and member.role is Role.SITE for member in history.members.values())
    if size == 1:
        return ["Cohorts of one: every site's update is decrypted alone, so updates are not private."]
    if sites < size:
        return [f"No round can run until there are {size} sites."]
    if sites < 2 * size:
        return [
            f"{sites} sites make one cohort: the gate protects the model, but nobody can be singled out, so nobody "
            f"is blamed for harm. That takes {2 * size} sites."
        ]
    return [
        f"{sites} sites make {sites // size} cohorts: only their sums are decrypted, and harm can be traced."
    ]


def member_status(history: History, member: Member) -> dict[str, Any]:
    number, latest, trust = member.number, history.latest, history.trust
    cohort = latest.cohort_of(number) if latest else None
    excluded = bool(trust.excluded >> number & 1)
    standing = unpack_standing(trust.packed[number]) if number < len(trust.packed) else None
    if not member.present:
        state = "gone"
    elif member.resting:
        state = "paused"
    elif excluded:
        state = f"excluded until round {standing.back}" if standing else "excluded until its probation"
    elif cohort is not None:
        state = f"cohort {cohort}"
    elif latest and (latest.sites & ~latest.resting) >> number & 1:
        if standing is None:
            state = "left out for missing rounds"
        else:
            state = "sits out this round" if standing.cohort else "waits for partners"
    else:
        state = "joins the next round" if member.role is Role.SITE else ""
    trusted = member.role is Role.SITE and number < len(trust.levels)
    return {
        "name": member.name,
        "account": member.account,
        "role": words(member.role),
        "keyholder": bool(history.key and history.key.keyholders >> number & 1),
        "trust": trust.levels[number] / TRUST_SCALE if trusted else None,
        "excluded": excluded,
        "present": member.present,
        "state": state,
    }
