"""`tocsin deploy`: a new federation."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.bench.setup import ScenarioOptions
from tocsin_cli.errors import CliError
from tocsin_cli.options.directory import DirOption
from tocsin_cli.options.group import GroupOption
from tocsin_cli.options.scenario import CohortSizeOption, EpsilonOption, ModelOption
from tocsin_cli.terminal.output import JsonFlag

if TYPE_CHECKING:
    from tocsin_node.member.directory import Directory

app = typer.Typer()

UINT32 = 2**32 - 1


@app.command()
def deploy(
    directory: DirOption = None,
    group: GroupOption = None,
    model: ModelOption = "bilstm",
    like: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take the schema from this file. Default: flow logs.")
    ] = None,
    from_model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Start from an earlier federation's model, and point to it."),
    ] = None,
    interval: Annotated[
        int, typer.Option(min=0, max=UINT32, help="Seconds from one round's start to the next.")
    ] = 3600,
    phase_seconds: Annotated[
        int, typer.Option(min=1, max=UINT32, help="How long a phase waits for latecomers.")
    ] = 300,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=UINT32, help="Stop after this many rounds.")
    ] = None,
    cohort_size: CohortSizeOption = 3,
    epsilon: EpsilonOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Deploy the contracts, admit the founders and write their invitations."""
    from tocsin_cli.options import federations
    from tocsin_node.admin import founding

    chosen = federations.deployed(federations.choose_all(directory, group), False)
    for admin in chosen.values():
        admin.as_admin()
    if epsilon is not None and rounds is None:
        raise CliError("A privacy budget is spread over a number of rounds: give --rounds with --epsilon.")
    if from_model and (like or model != "bilstm"):
        raise CliError("--from-model fixes the architecture and the schema, so leave out --model and --like.")
    for name, admin in chosen.items():
        admin.chain()
        if name:
            # So that one group's lack does not come to light after another is deployed.
            with federations.blaming(name):
                founding.ready_to_deploy(admin, cohort_size)

    from tocsin_cli.bench.scenario import charter_for
    from tocsin_ledger.record.summary import assurances
    from tocsin_ledger.terms import Terms
    from tocsin_node.admin.first_model import fresh_model, inherited_model

    def deploy_one(admin: "Directory") -> tuple[object, list[str]]:
        spec, weights, origin = (
            inherited_model(admin, from_model) if from_model else fresh_model(admin, model, like)
        )
        options = ScenarioOptions(cohort_size=cohort_size, epsilon=epsilon, rounds=rounds or 0)
        terms = Terms(cohort_size, phase_seconds, interval, rounds or 0)
        federation = founding.deploy(admin, charter_for(options, spec, len(weights)), weights, terms, origin)
        invitations = sorted(map(str, admin.path.glob("invitations/*.json")))
        addresses, notes = federation.addresses, assurances(federation.history)
        document = {
            "contract": addresses.rounds,
            "chain_id": addresses.chain_id,
            "invitations": invitations,
            "assurances": notes,
        }
        return document, [
            f"Deployed at {addresses.rounds} on chain {addresses.chain_id}: {spec.architecture} with "
            f"{len(weights):,} weights, for the {spec.flow_schema} schema.",
            f"It starts from {origin or 'random weights'}.",
            *notes,
            f"Send each member its file from {admin.path / 'invitations'}."
            if invitations
            else "Next: `tocsin node run` for each site, and `tocsin aggregator run`.",
        ]

    federations.report_each(as_json, {name: deploy_one(admin) for name, admin in chosen.items()})
