"""The `pomg` command. Each subcommand is the function `command` of the module with its name."""

import atexit
import gc
import io
import os
import sys
import warnings
from importlib import import_module
from typing import Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from pomg.kernel.config.errors import PomgError, PomgWarning, explained

COMMANDS = {
    "demo": "Run a small audit, and name its report.",
    "list": "List the scenarios and components, with their parameters.",
    "new": "Write a scenario, a study and a test to start from.",
    "run": "Play a scenario once.",
    "audit": "Ask whether a finding survives other designs.",
    "sweep": "Plot an outcome over one or two parameters, in each design.",
    "calibrate": "Fit each design to observed data, and audit the treatment there.",
    "analyze": "Give the audit's statistics for a table of runs made elsewhere.",
    "replay": "Rerun a record, and name the first difference.",
    "animate": "Save a run or a record as an animation.",
    "check": "Test a scenario against the kernel's guarantees.",
    "inspect": "Say how a network file or a table is read.",
    "export": "Convert a network or a table to another format.",
    "prompt": "Print exactly what a language-model agent would be sent.",
    "probe": "Test a policy before it is trusted.",
    "study": "Run one of the papers' studies.",
    "enter": "Observe, interview, take part and intervene, from the terminal.",
    "serve": "Open a scenario in the browser.",
    "host": "Let a class play a scenario together, on their phones.",
}


class _Commands(TyperGroup):
    """Imports only the command that is run, so that help comes at once."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, name: str) -> Any:
        return TyperCommand(name, help=COMMANDS[name]) if name in COMMANDS else None

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        self.commands = {name: self.get_command(ctx, name) for name in COMMANDS}  # to suggest from
        name, _, rest = super().resolve_command(ctx, args)
        single = typer.Typer(add_completion=False, rich_markup_mode=None)
        single.command(name)(import_module(f"pomg.cli.{name}").command)
        return name, typer.main.get_command(single), rest


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _version(asked: bool) -> None:
    if asked:
        print(import_module("pomg").__version__)
        raise typer.Exit


@app.callback()
def _pomg(
    version: bool = typer.Option(False, "--version", callback=_version, help="Print the version."),
) -> None:
    """Does a finding survive a change of scheduler, feed, prior, prompt or model?"""


def main(args: list[str] | None = None) -> None:
    """Run the command line. An error is printed with its remedy, and exits with status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows lacks most letters
        sys.stdout.reconfigure(errors="backslashreplace")
    # A full collection visits all that the libraries have loaded, which takes a fifth of a second.
    # So make them rare, and skip those at the exit.
    gc.set_threshold(*gc.get_threshold()[:2], 300)
    atexit.register(gc.freeze)
    usual = warnings.showwarning

    def show(message: Any, category: type[Warning], *where: Any, **more: Any) -> None:
        if issubclass(category, PomgWarning):
            print(f"Warning: {message}", file=sys.stderr)
        else:
            usual(message, category, *where, **more)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            warnings.simplefilter("default", PomgWarning)
            app(args, prog_name="pomg")
    except Exception as error:
        if os.environ.get("POMG_TRACEBACK"):
            raise
        if isinstance(error, PomgError):
            _refuse(error.cause, error.remedy)
        if isinstance(error, OSError):
            _refuse(f"{error}.", "Check the path, its permissions and the free space.")
        _refuse(explained(error), "Look there; POMG_TRACEBACK=1 prints the whole traceback.")


def _refuse(cause: str, remedy: str) -> NoReturn:
    print(f"Error: {cause}\n{remedy}".rstrip(), file=sys.stderr)
    sys.exit(2)
