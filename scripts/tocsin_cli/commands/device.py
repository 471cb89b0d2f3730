"""`device ...`: a gateway enrols light devices, and each device runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tocsin_cli.errors import CliError
from tocsin_cli.options.detector import HomeOption, InputsOption, PluginOption
from tocsin_cli.options.directory import DirOption, open_directory
from tocsin_cli.options.scenario import PathListCommand
from tocsin_cli.terminal.output import JsonFlag, console, print_json, report

if TYPE_CHECKING:
    from tocsin_node.devices.enrolment import Enrolment
    from tocsin_node.member.directory import Directory

app = typer.Typer()
device = typer.Typer(
    help="Devices too weak to seal, which train through a gateway site.", no_args_is_help=True
)
app.add_typer(device, name="device")

NameArgument = Annotated[str, typer.Argument(help="Lower-case letters, digits and hyphens.")]


@device.command()
def enrol(
    name: NameArgument,
    directory: DirOption = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Make the site a gateway, on this TCP port.")
    ] = None,
    address: Annotated[
        str | None,
        typer.Option(
            metavar="HOST", help="Where the device reaches the gateway. Default: where that listens."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: NAME.pass")] = None,
    as_json: JsonFlag = False,
) -> None:
    """At the gateway: give a device a key, in a pass to copy to it. The gateway will see its updates."""
    from pydantic import ValidationError

    from tocsin_ledger.ethereum.rpc import LOOPBACK
    from tocsin_ledger.key_files import write_secret
    from tocsin_node.devices.enrolment import DevicePass

    site, enrolment = _gateway(directory)
    key, settings = enrolment.new_key(name), site.settings.devices
    host, path, where = address or settings.host, out or Path(f"{name}.pass"), f"{site.path}/tocsin.toml"
    if not (port := port or settings.port):
        raise CliError("This site is not a gateway yet: choose a --port for its devices.")
    if settings.port not in (None, port):
        raise CliError(f"The gateway's port is {settings.port}; to move it, change [devices] in {where}.")
    if host in ("0.0.0.0", "::", ""):
        raise CliError("The gateway listens on every address, so name the device's way to it with --address.")
    if path.exists():
        raise CliError(f"{path} exists; choose another file with --out.")
    try:
        device_pass = DevicePass(name=name, host=host, port=port, key=key)
    except ValidationError:
        raise CliError(f"{host} is not a host's name or address.") from None
    write_secret(path, device_pass.to_bytes())
    enrolment.enrol(name, key)
    lines = [
        f"Enrolled {name}. Move {path}, which is secret, to the device and run `tocsin device run` on it."
    ]
    if settings.port is None:
        site.change_settings(devices={"port": port})
        lines.append(f"The site is a gateway, on port {port}, from the next start of its node.")
    if settings.host in LOOPBACK:
        lines.append(f"It listens on this host only, until you set `host` under [devices] in {where}.")
    report(as_json, {"name": name, "pass": str(path), "host": host, "port": port}, *lines)


@device.command()
def remove(name: NameArgument, directory: DirOption = None, as_json: JsonFlag = False) -> None:
    """At the gateway: revoke a device's key, at once."""
    _gateway(directory)[1].remove(name)
    report(as_json, {"removed": name}, f"Removed {name}; its pass no longer works.")


@device.command("list")
def list_devices(directory: DirOption = None, as_json: JsonFlag = False) -> None:
    """At the gateway: show each device's trust, and what became of its last update."""
    from rich.table import Table

    _, enrolment = _gateway(directory)
    records = {name: enrolment.record(name) for name in enrolment.names()}
    if as_json:
        shown = {"trust", "round", "dropped"}
        print_json(
            {"devices": [{"name": name, **r.model_dump(include=shown)} for name, r in records.items()]}
        )
        return
    table = Table("Device", "Trust", "Last update", box=None, pad_edge=False)
    for name, record in records.items():
        fate = f"dropped ({record.dropped})" if record.dropped else "taken"
        table.add_row(
            name, f"{record.trust:.2f}", f"round {record.round}, {fate}" if record.round else "none"
        )
    console().print(table if records else "No device is enrolled.")


@device.command(cls=PathListCommand)
def run(
    device_pass: Annotated[Path, typer.Argument(metavar="PASS", help="From `tocsin device enrol`.")],
    data: Annotated[list[Path], typer.Option("--data", metavar="PATH...", help="The device's logs.")],
    inputs: InputsOption = None,
    home: HomeOption = None,
    plugins: PluginOption = None,
    flows_per_class: Annotated[
        int, typer.Option(min=100, help="How many of the newest benign flows, and attacks, to train on.")
    ] = 10_000,
    rounds: Annotated[int | None, typer.Option(min=1, help="Stop after this many updates.")] = None,
) -> None:
    """At the device: fetch each round's model from the gateway, train, and send the update."""
    from tocsin_cli.options.detector import input_settings
    from tocsin_cli.terminal.process import start_logging, stop_on_signal
    from tocsin_detector.features.home_network import home_network
    from tocsin_ledger.key_files import read_secret
    from tocsin_node.devices.enrolment import DevicePass

    own = DevicePass.from_bytes(read_secret(device_pass), device_pass)

    from tocsin_detector.architectures import allow_plugins
    from tocsin_node.devices.device import Device, DeviceTraffic

    allow_plugins(plugins or ())
    traffic = DeviceTraffic(data, input_settings(inputs), home_network(home), flows_per_class)
    start_logging()
    Device(own, traffic.samples).run(stop_on_signal(), rounds)


def _gateway(path: Path | None) -> tuple["Directory", "Enrolment"]:
    from tocsin_node.devices.enrolment import Enrolment

    site = open_directory(path)
    if site.settings.role != "site":
        raise CliError(f"Only a site can be a gateway, and {site.path} is not a site's directory.")
    return site, Enrolment(site.devices)
