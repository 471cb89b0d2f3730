"""A federation at a glance."""

import time
from datetime import UTC, datetime
from typing import Any

from rich.table import Table

from tocsin_cli.errors import CliError
from tocsin_cli.output import console, printable
from tocsin_ledger.abi import to_hex
from tocsin_ledger.federation import Federation
from tocsin_ledger.governance import describe
from tocsin_ledger.history import History
from tocsin_ledger.records import Member, Phase, Role, words
from tocsin_ledger.rules import TRUST_SCALE, sites_of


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


def await_round(federation: Federation, number: int) -> None:
    if 0 < federation.history.terms.last_round < number:
        raise CliError(f"The federation stops after round {federation.history.terms.last_round}.")
    while (latest := federation.history.latest) is None or latest.number - (latest.ending is None) < number:
        time.sleep(0.5)
        federation.poll()


def status_of(federation: Federation) -> dict[str, Any]:
    history, head = federation.history, federation.follower.head
    assert head is not None
    latest, key, privacy = history.latest, history.key, history.charter.privacy
    active = latest if latest and latest.phase is not Phase.IDLE else None
    ended = [round_ for round_ in history.rounds.values() if round_.ending is not None][-5:]
    number = latest.number if latest else 0
    return {
        "contract": history.addresses.rounds,
        "chain_id": history.addresses.chain_id,
        "head": to_hex(head.hash),
        "head_number": head.number,
        "founding": federation.follower.consent.founding,
        "admin": history.admin,
        "predecessor": history.predecessor or None,
        "round": number,
        "last_round": history.terms.last_round or None,
        "phase": words(active.phase if active else Phase.IDLE),
        "awaited": [history.name(site) for site in active.awaited()] if active else [],
        "deadline": active.deadline if active else None,
        "next_start": None if active or history.finished or history.paused else history.next_start,
        "paused": history.paused,
        "finished": history.finished,
        "model_hash": history.model.hash.hex(),
        "model_round": history.model.round,
        "architecture": history.charter.model.get("architecture"),
        "schema": history.charter.model.get("flow_schema"),
        "key": key and {"epoch": key.epoch, "bits": 8 * len(key.modulus), "threshold": key.threshold},
        "privacy": privacy
        and {
            "epsilon_spent": privacy.epsilon_after(number),
            "epsilon": privacy.epsilon,
            "delta": privacy.delta,
        },
        "members": [member_status(history, member) for member in history.members.values()],
        "recent_rounds": [
            {"round": r.number, "ending": words(r.ending)} for r in ended if r.ending is not None
        ],
        "proposals": [
            {
                "proposal": proposal.number,
                "change": describe(history, proposal),
                "approved_by": [history.name(site) for site in sites_of(proposal.approvals)],
            }
            for proposal in history.proposals.values()
        ],
        "assurances": assurances(history),
    }


def show_status(status: dict[str, Any]) -> None:
    facts = {
        "Group": status.get("group"),
        "Federation": f"{status['contract']} on chain {status['chain_id']}",
        "Founding": status["founding"],
        "Admin": status["admin"],
        "Head": f"{status['head']} (block {status['head_number']})",
        "Round": _moment(status),
        "Model": f"{status['model_hash']} (round {status['model_round']})",
        "Detector": f"{status['architecture']} for the {status['schema']} schema",
        "Lately": ", ".join(f"{r['round']} {r['ending']}" for r in status["recent_rounds"]),
        "Continues": status["predecessor"],
    }
    if key := status["key"]:
        holders = sum(member["keyholder"] for member in status["members"])
        facts["Key"] = (
            f"number {key['epoch']}, {key['bits']} bits, any {key['threshold']} of {holders} keyholders"
        )
    if privacy := status["privacy"]:
        facts["Privacy"] = (
            f"ε {privacy['epsilon_spent']:.3g} of {privacy['epsilon']:g} spent, δ {privacy['delta']:g}"
        )
    for label, fact in facts.items():
        if fact:
            print(f"{label:11}{printable(fact)}")

    table = Table("Member", "Role", "Trust", "State", box=None, pad_edge=False)
    for member in status["members"]:
        role = member["role"] + (", keyholder" if member["keyholder"] else "")
        trust = "" if member["trust"] is None else f"{member['trust']:.2f}"
        table.add_row(printable(member["name"]), role, trust, member["state"])
    print()
    console().print(table)
    print()
    for proposal in status["proposals"]:
        approvals = ", ".join(proposal["approved_by"]) or "nobody yet"
        print(printable(f"Proposal {proposal['proposal']}: {proposal['change']}. Approved by {approvals}."))
    print("\n".join(status["assurances"]))


def member_status(history: History, member: Member) -> dict[str, Any]:
    number, latest, trust = member.number, history.latest, history.trust
    cohort = latest.cohort_of(number) if latest else None
    excluded = bool(trust.excluded >> number & 1)
    if not member.present:
        state = "gone"
    elif member.resting:
        state = "paused"
    elif excluded:
        state = "excluded until its probation"
    elif cohort is not None:
        state = f"cohort {cohort}"
    elif latest and latest.sites >> number & 1:
        state = "left out for missing rounds"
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


def _moment(status: dict[str, Any]) -> str:
    number = f"{status['round']}" + (f" of {status['last_round']}" if status["last_round"] else "")
    if status["deadline"]:
        awaited = ", ".join(status["awaited"])
        return f"{number}: {status['phase']}, awaiting {awaited} until {_clock(status['deadline'])}"
    if status["finished"] or status["paused"]:
        return f"{number}: the federation {'has finished' if status['finished'] else 'is paused'}"
    if status["next_start"] > time.time():
        return f"{number}: the next starts at {_clock(status['next_start'])}"
    return f"{number}: the next starts as soon as a member runs"


def _clock(timestamp: int) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M:%S} UTC"
