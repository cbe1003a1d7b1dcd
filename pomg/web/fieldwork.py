"""Commands that question the run or the folder: inspecting, asking, tracing, and maps."""

from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import Field

from pomg.envs.town import map_from_data, read_map, write_map
from pomg.io.write import replacing, write_table
from pomg.kernel.api import Choice, Number, PomgError, Sim, Text
from pomg.kernel.config.component import changed
from pomg.kernel.config.spec import label
from pomg.research import survey, trace
from pomg.research.interviews import answerers
from pomg.research.tracing import KNOWING
from pomg.web import frames
from pomg.web.branch import Branch
from pomg.web.desk import Desk, Finding, Settings, Side, command, once
from pomg.web.frames import Part
from pomg.web.restarts import need_a_restart, refuse

_MOST_ROWS = 5000  # on the page; the file has them all


@command
def catalog(desk: Desk) -> dict[str, Any]:
    return desk.controls.catalog()


@command
def files(desk: Desk) -> dict[str, Any]:
    for branch in desk.branches:
        branch.save()
    return {"folder": str(desk.folder.path), **desk.folder.listing(described=not desk.seat)}


@command
def inspect(desk: Desk, agent: str, side: Side = 0) -> dict[str, Any]:
    desk.unseated()
    return desk.inspector(desk.branch(side), agent, desk.cursor)


@once
def ask(
    desk: Desk,
    question: Annotated[str, Field(min_length=1)],
    answer: Literal["text", "scale", "choice"] = "text",
    options: tuple[str, ...] = (),
    agents: Annotated[list[str], Field(min_length=1)] | None = None,
    side: Side = 0,
) -> None:
    """An interview or a survey, put to a copy of the run."""
    desk.unseated()
    kind = Text(60, question) if answer == "text" else Number(1, 7, True, about=question)
    asked = Choice(*options, about=question) if answer == "choice" else kind
    sim, model = desk.branch(side).at(desk.cursor), desk.models[0] if desk.models else None
    table = survey(sim, {"answer": asked}, agents, model=model)
    table["answered_by"] = table["id"].map(answerers(sim, model))
    scale, levels = {
        "text": ("free text", None),
        "scale": ("whole numbers from 1 to 7", list(range(1, 8))),
        "choice": (f"one of: {' | '.join(options)}", list(options)),
    }[answer]
    facts = {"question": question, "scale": scale, "round": sim.completed}
    shown = facts | {"levels": levels, "by": table["answered_by"].dropna().unique().tolist()}
    saved = _named(table, sim, "id", "name").assign(**facts)
    _keep(desk, "survey", side, sim.completed, shown | _rows(table), saved)


@once
def fire(
    desk: Desk,
    event: Settings,
    rounds: Annotated[int, Field(ge=0, le=1000)] = 0,
    preview: bool = False,
    side: Side = 0,
) -> None:
    """Make an event happen, unless `preview`; and trace it for `rounds` on two copies."""
    desk.unseated()
    built = desk.controls.component("event", event)
    if planned := changed(built).keys() & {"round", "when", "every"}:
        raise PomgError(
            f"An event that is fired happens once and now, so it has no {min(planned)!r}.",
            "Plan it in the scenario's `events`.",
        )
    sim = desk.branch(side).after(desk.cursor)
    desk.folder.screen([built, sim.env.replace(**built.set) if built.set else ()])
    refuse(need_a_restart(sim, desk.changes(sim.env, built.set)))
    round_, found = sim.completed, trace(sim, built, rounds) if rounds else None
    if not preview:
        desk.intervene(built, side)
    desk.findings.pop("trace", None)
    if found is None:
        return
    table, last = found.agents, found.treated.completed
    shown = {"event": label(built), "round": round_, "last": last, "preview": preview}
    shown |= {"heard": len(found.heard), "affected": len(found.affected)}
    shown["unaware"] = int((~found.affected["how"].isin(KNOWING)).sum())
    saved = _named(
        _named(table, found.treated, "id", "name"), found.treated, "source", "source_name"
    )
    saved = saved.assign(heard=table["how"].isin(KNOWING), affected=table["acted"].notna())
    saved["decided_by"] = table["id"].map(answerers(found.treated))
    saved = saved.assign(event=label(built), fired=not preview, after_round=round_, to_round=last)
    _keep(desk, "trace", side, last, shown | _rows(table), saved, round_ if preview else None)


def _named(table: pd.DataFrame, sim: Sim, ids: str, column: str) -> pd.DataFrame:
    """With agents' names after a column of their ids, where they have any."""
    table, names = table.copy(), frames.names(sim.state)
    if names is not None:
        called = table[ids].map(dict(zip(sim.state["id"], names, strict=True)))
        table.insert(list(table).index(ids) + 1, column, called)
    return table


def _rows(table: pd.DataFrame) -> dict[str, Any]:
    rows = table.head(_MOST_ROWS).astype(object)
    return {"count": len(table), "rows": rows.where(rows.notna(), None).to_dict("records")}


def _keep(
    desk: Desk,
    name: str,
    side: int,
    last: int,
    shown: dict[str, Any],
    saved: pd.DataFrame,
    only_at: int | None = None,
) -> None:
    """Show a finding about the rounds up to `last`, and save it with what it is about."""
    branch, folder = desk.branch(side), desk.folder
    if branch.opened and not branch.recorder:  # a record that was opened stays as it is
        path = folder.beside(folder.path / "notes", f"{Path(branch.opened).name}-{name}", ".csv")
    else:
        path = folder.beside(branch.record().folder.path, name, ".csv")
    run = {"scenario": branch.name, "seed": branch.sim.state.seed, "record": branch.path}
    write_table(saved.assign(**run), path)
    part = Part.of(shown | {"side": side, "path": folder.short(path)})
    desk.findings[name] = Finding(part, side, last, branch.course(last), only_at)


@command
def load_map(desk: Desk, name: str) -> dict[str, Any]:
    desk.unseated()
    return frames.drawable(read_map(name))


@command
def save_map(desk: Desk, name: str, town: Settings, replace: bool = False) -> dict[str, str]:
    path, text = desk.folder.map_path(name), write_map(map_from_data(town))
    if path.exists() and path.read_bytes() == text.encode():
        return {"path": desk.folder.short(path)}
    if path.exists() and not replace:
        raise PomgError(f"{desk.folder.short(path)} exists.", "Choose another name, or replace it.")
    # A run on the old map goes on from its record, which has a copy of it.
    users = [side for side, branch in enumerate(desk.branches) if branch.reads(path)]
    if users:
        desk.unseated()
    for branch in (desk.branches[side] for side in users):
        branch.record()
        branch.save()
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())
    for side in users:
        (old := desk.branches[side]).close()
        desk.branches[side] = Branch.open(desk.folder, desk.folder.record(old.path))
    return {"path": desk.folder.short(path)}
