"""`pomg host`."""

import math
import signal
import time
import webbrowser
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from pomg.cli import budget, common
from pomg.io.text import decode, load
from pomg.kernel.config.errors import PomgError

_LONGEST_INSTRUCTIONS = 20_000  # characters


def _number(help: str, least: int = 0, most: int | None = None) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(min=least, max=most, help=help)
    return option


def command(
    scenario: Annotated[
        str, typer.Argument(help="A name from `pomg list`, file.py:Name, or a study file.")
    ],
    network: common.Network = None,
    population: common.Population = None,
    prior: common.Prior = None,
    scheduler: common.Scheduler = None,
    exposure: common.Exposure = None,
    policy: common.Policy = None,
    settings: common.Settings = None,
    rounds: common.Rounds = None,
    seats: Annotated[
        int | None, _number("The agents in a group's run; by default, the scenario's.", 1, 10_000)
    ] = None,
    players_per_group: Annotated[
        int | None, _number("The most seats in a group that players take; by default, all.", 1)
    ] = None,
    role: Annotated[
        list[str] | None, typer.Option(help="Seat players only in this role; repeatable.")
    ] = None,
    seconds: Annotated[float, _number("The time for a turn; 0 for no limit.", 0, 86_400)] = 60,
    stand_in_after: Annotated[
        int, _number("Missed turns in a row before the policy takes a seat; 0 for never.")
    ] = 2,
    instructions: Annotated[
        Path | None, typer.Option(help="A text file that players read in the lobby.")
    ] = None,
    fee: Annotated[float, _number("What each player is paid for taking part.")] = 0,
    rate: Annotated[float, _number("What a player is paid for one unit of earnings.")] = 0,
    seed: Annotated[
        int | None, _number("Of the dealing and the runs; by default a random one.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The session's folder; by default, one under runs/.")
    ] = None,
    new: Annotated[
        bool, typer.Option("--new", help="Start a new session, even if the last is unfinished.")
    ] = False,
    max_calls: budget.MaxCalls = None,
    max_tokens: budget.MaxTokens = None,
    max_money: budget.MaxMoney = None,
    listen: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other devices connect.")
    ] = "127.0.0.1",
    url: Annotated[
        str | None, typer.Option(help="The address of a TLS proxy in front of the server.")
    ] = None,
    port: Annotated[
        int | None, _number("By default, the port that the session had, or a free one.", 0, 65535)
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Only print the addresses.")
    ] = False,
) -> None:
    """Let a class play a scenario on their phones. The same command resumes a stopped session."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "websockets", "segno", "psutil"))):
        raise PomgError(
            "Hosting needs the packages of the extra `web`.",
            "In your clone of pomg: pip install '.[web]'",
        )
    from pomg.audit.design.spec import Spec
    from pomg.web.host.address import Address
    from pomg.web.host.conditions import Condition, conditions_of
    from pomg.web.host.folders import folder_for
    from pomg.web.host.journal import read
    from pomg.web.host.people import Settings
    from pomg.web.host.server import Host

    if not all(map(math.isfinite, (seconds, fee, rate))):
        raise PomgError("--seconds, --fee and --rate take finite numbers.", "Give one, or 0.")
    address = Address(listen, url)
    options = {"network": network, "population": population, "prior": prior, "rounds": rounds}
    options |= {"scheduler": scheduler, "exposure": exposure, "policy": policy}
    flags = {"calls": max_calls, "tokens": max_tokens, "money": max_money}
    limits: dict[str, Any] = {unit: most for unit, most in flags.items() if most is not None}
    if scenario.lower().endswith(".toml"):
        given = {name: value for name, value in options.items() if value is not None}
        study = Spec.load(scenario, **common.pairs(settings) | given)
        conditions, limits = conditions_of(study), study.budget | limits
    else:
        conditions = [Condition("", common.scenario_from(scenario, settings, **options))]
    if new and out and read(out):
        raise PomgError(f"{out} already holds a session.", "Name another folder for the new one.")
    chosen = Settings(
        seats=seats,
        group_size=players_per_group,
        roles=role or [],
        seconds=seconds,
        stand_in_after=stand_in_after,
        instructions=_instructions(instructions) if instructions else "",
        fee=fee,
        rate=rate,
    )
    folder = out or folder_for(conditions, Path("runs"), new)
    session = budget.session_from(*map(limits.get, flags))

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the files are written too
    with Host(conditions, folder, chosen, port, address, seed, session) as host:
        with suppress(KeyboardInterrupt):
            print(f"Host: {host.url}\nPlayers: {host.join_url}", flush=True)
            if host.resumed:
                _say(f"The session in {folder} goes on. To start another, add --new.")
            _say(address.reach(host.port))
            _say(f"Records and tables go to {folder}. Ctrl-C stops the server.")
            if not no_browser:
                webbrowser.open(host.url)
            while True:
                time.sleep(1)
        _say("Writing the records and tables.")


def _say(text: str) -> None:
    typer.echo(text, err=True)


def _instructions(path: Path) -> str:
    file = load(path)
    if file.is_workbook or file.data.startswith((b"%PDF", b"{\\rtf")):
        raise PomgError(f"{path.name} is not plain text.", "Save the instructions as a .txt file.")
    text = decode(file, None, []).strip()
    if len(text) > _LONGEST_INSTRUCTIONS:
        raise PomgError(
            f"{path.name} has more than {_LONGEST_INSTRUCTIONS:,} characters.", "Shorten it."
        )
    return text
