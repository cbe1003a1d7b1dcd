"""`pomg export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pomg.cli import common
from pomg.cli.inspect import read, with_reader_options
from pomg.cli.replay import Trust
from pomg.io.chats import write_chats
from pomg.io.export import files_of, write_network
from pomg.io.reading import Reading
from pomg.io.write import write_table
from pomg.kernel.config.errors import PomgError
from pomg.kernel.config.names import is_name
from pomg.kernel.run import run
from pomg.kernel.world.network import Network
from pomg.record.folder import MANIFEST
from pomg.record.reader import open_record


@with_reader_options
def command(
    origin: Annotated[
        str, typer.Argument(help="A network file, a generator, a table or a record.")
    ],
    out: Annotated[
        Path,
        typer.Argument(
            help="A .graphml, .gexf, .csv, .tsv or .parquet file; for a record, .jsonl."
        ),
    ],
    results: Annotated[
        Path | None, typer.Option(help="A run's folder, or a table with ids, to add to the nodes.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The seed of the run that draws a generator.")] = 0,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
    answered: Annotated[
        bool, typer.Option("--answered", help="Of a record, leave out the calls that failed.")
    ] = False,
    trust: Trust = False,
    as_json: common.Json = False,
    **options: Any,
) -> None:
    """Convert a network or a table. In CSV or Parquet, edges and nodes get a file each.

    Of a record, write every call to a model as a chat, one on each line.
    """
    if out.suffix.lower() == ".jsonl" or Path(origin, MANIFEST).is_file():
        _export_calls(Path(origin), out, answered, trust, force, as_json)
        return
    found: Any
    if is_name("network", origin.partition(":")[0]):
        if given := [name for name, value in options.items() if value is not None]:
            raise PomgError(
                f"--{given[0]} is for reading a file, and {origin!r} is a component.",
                "Write its settings after its name, as in complete:n=10.",
            )
        state = run("opinion", network=origin, rounds=0, seed=seed).state
        found = Network(state["id"], state.graph, {name: state[name] for name in state.attributes})
    else:
        found = read(Path(origin), options)
    network = found.network if isinstance(found, Reading) else found
    is_network = isinstance(network, Network)
    if not is_network and results:
        raise PomgError(f"{origin} is a table, which has no nodes.", "Leave out --results.")
    files = files_of(out) if is_network else [out]
    for path in files:
        if path.exists() and not force:
            raise PomgError(f"{path} exists.", "Choose another name, or pass --force.")
    if is_network:
        table = results / "agents.parquet" if results and results.is_dir() else results
        write_network(network, out, results=table)
    else:
        write_table(found, out)
    if as_json:
        common.print_json({"files": [str(path) for path in files]})
    else:
        print(f"Wrote {' and '.join(map(str, files))}.")


def _export_calls(
    folder: Path, out: Path, answered: bool, trust: bool, force: bool, as_json: bool
) -> None:
    record = open_record(folder, trust=trust or None)
    if out.suffix.lower() != ".jsonl":
        raise PomgError(
            f"{folder} is a record, whose calls are written as JSON lines.",
            "End the name in .jsonl. To add its results to a network, use --results.",
        )
    if out.exists() and not force:
        raise PomgError(f"{out} exists.", "Choose another name, or pass --force.")
    if not {"replies", "unfinished"} & set(record.tables):
        raise PomgError(
            f"The run in {folder} asked no model, as far as it was saved.",
            "Record one with --policy llm. If this one broke off, `pomg probe` shows its replies.",
        )
    with common.quiet_stdout(as_json):
        lines = write_chats(out, record.chats(failures=not answered))
    if as_json:
        common.print_json({"files": [str(out)], "calls": lines})
    else:
        print(f"Wrote {lines:,} calls to {out}.")
