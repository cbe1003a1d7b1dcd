"""The positions of the agents in a picture. Matplotlib and the live page draw the same scene."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from pomg.kernel.config.component import parameters
from pomg.kernel.config.errors import PomgError
from pomg.kernel.config.spec import label
from pomg.kernel.fast import Array
from pomg.kernel.rules.columns import table_of
from pomg.kernel.rules.families import AsScenario, Fact
from pomg.kernel.rules.kinds import Agent, Choice, Number
from pomg.kernel.rules.masked import unmasked
from pomg.kernel.rules.scenario import Rules
from pomg.kernel.rules.spaces import Grid, Plane
from pomg.kernel.world.state import State
from pomg.view.placement import Layout, around_hubs, clusters, side_by_side

Bounds = tuple[float, float, float, float]  # left, bottom, right, top
ALONE = 0.45  # the radius of an agent who has a cell to itself


class _Appearance(AsScenario):
    regions = Fact[str | None](None)  # a Choice column, by which agents are set apart


class Scene(NamedTuple):
    """Where the agents are in a picture, and what is drawn between and below them."""

    kind: str  # "network", "plane", or "grid" if the points are in whole cells
    points: Array  # an x and a y for each row
    bounds: Bounds
    tied: bool = False  # whether ties are drawn
    arranged: bool = False  # whether the points come from the ties
    captions: Sequence[tuple[str, float, float]] = ()
    radius: float = 0.5  # of an agent on a grid; at 0.5 it fills its cell
    headings: Array | None = None  # angles, from the right over the top; NaN for none
    reference: str = ""  # the column whose references are drawn as lines, in place of ties
    links: Array | None = None  # the two rows at the ends of each of those lines


def scene(state: State, layout: Layout | None = None) -> Scene:
    """Position the agents for a picture.

    The first of these that the scenario has decides: its own `positions`, a space, a lattice,
    its `regions`, a network of its own, a column of references, any ties, and its roles.
    """
    space = space_of(state)
    if space and not AsScenario(state.env).positions:
        return _in_space(state, space)
    points = given_positions(state)
    if points is not None:
        is_grid = points.dtype.kind != "f"
        bounds = _around(points[state.everyone], 0.5 * is_grid)
        drawn = "grid" if is_grid else "network"
        return Scene(drawn, points, bounds, tied=not is_grid, headings=headings(state))
    regions = _Appearance(state.env).regions
    if regions and isinstance(state.columns[regions].kind, Choice):
        return _in_clusters(state, regions, minor_role(state)[1])
    reference = _drawn_reference(state)
    if reference:
        return _by_reference(state, reference)
    if len(state.env.roles) > 1 and not state.graph.edges:
        return _in_clusters(state, "role", state.everyone[:0])
    points = (layout or Layout())(state)
    return Scene("network", points, _around(points[state.everyone], 0), True, state.graph.edges > 0)


def _in_clusters(state: State, name: str, above: Array) -> Scene:
    """A named cluster for each option of a column. The rows `above` stand over their cluster."""
    labels = cast(Choice, state.columns[name].kind).labels
    apart = np.isin(np.arange(state.size()), above)
    points, below = clusters(np.asarray(unmasked(state[name])), apart, len(labels))
    captions = [(words, x, y) for words, (x, y) in zip(labels, below.tolist(), strict=True)]
    return Scene("network", points, _around(np.vstack([points, below]), 0.2), captions=captions)


def _drawn_reference(state: State) -> str:
    """The agents' first column of references, unless the scenario has chosen a network."""
    references = [
        name
        for name, column in state.columns.items()
        if isinstance(column.kind, Agent) and table_of(name) == "agents"
    ]
    if not references:
        return ""
    is_default = label(state.env.network) == label(parameters(Rules)["network"][1])
    return references[0] if is_default or not state.graph.edges else ""


def _by_reference(state: State, name: str) -> Scene:
    """Each agent stands near the agent that it refers to, as workers do around their firm."""
    ids = state.everyone
    named = np.asarray(state.read(name, ids))
    is_hub = np.isin(ids, named) | ~state.holders(name, ids)
    points = np.zeros((state.size(), 2))
    hub_of = np.where(named >= 0, np.searchsorted(ids[is_hub], named), -1)[~is_hub]
    points[ids[is_hub]], points[ids[~is_hub]], caption = around_hubs(int(is_hub.sum()), hub_of)
    captions = [(f"no {name}", *caption)] if (hub_of < 0).any() else []
    bounds = _around(np.vstack([points[ids], *(at for _, *at in captions)]), 0.2)
    links = np.stack([ids, named], axis=1)[named >= 0]
    return Scene("network", points, bounds, captions=captions, reference=name, links=links)


def space_of(state: State) -> Grid | Plane | None:
    """The scenario's space, if it is one that can be drawn."""
    space = state.env.space_in_use
    return space if isinstance(space, Grid | Plane) else None


def _in_space(state: State, space: Grid | Plane) -> Scene:
    """A grid's rows count from the top, as in a layer's file."""
    points, angles = np.stack([state["x"], state["y"]], axis=1), headings(state)
    tied = state.graph.edges > 0
    if isinstance(space, Plane):
        return Scene("plane", points, (0, 0, space.width, space.height), tied, headings=angles)
    bounds = (-0.5, 0.5 - space.height, space.width - 0.5, 0.5)
    filled = Scene("grid", points * [1, -1], bounds, tied)
    if space.capacity == 1 and not (layers(state) or tied) and angles is None:
        return filled
    spread = np.zeros(points.shape)
    spread[state.everyone] = side_by_side(points[state.everyone])
    return filled._replace(
        points=filled.points + spread,
        radius=0.4 if space.capacity == 1 else 0.24,
        headings=None if angles is None else -angles,
    )


def layers(state: State) -> list[str]:
    """The scenario's own columns of cells, without the prefix, and then any "walls"."""
    space = space_of(state)
    if not isinstance(space, Grid):
        return []
    own = (name for name in state.env.all_columns if name not in space.columns)
    names = [name.removeprefix("cells.") for name in own if name.startswith("cells.")]
    return [*names, "walls"] if space.walls and "walls" not in names else names


def headings(state: State, read: Callable[[str], Array] | None = None) -> Array | None:
    """Each agent's angle, from a column `heading` or `velocity`, or from `vx` and `vy`."""
    read = read or state.__getitem__
    numbers = {name: c.kind.shape for name, c in state.columns.items() if type(c.kind) is Number}
    if numbers.get("heading") == ():
        return read("heading").astype(np.float64)
    vectors = [name for name in ("heading", "velocity") if numbers.get(name) == (2,)]
    if vectors:
        x, y = read(vectors[0]).T
    elif numbers.get("vx") == numbers.get("vy") == ():
        x, y = read("vx"), read("vy")
    else:
        return None
    return np.where((x == 0) & (y == 0), np.nan, np.arctan2(y, x))


def given_positions(state: State) -> Array | None:
    """An x and a y for each row from `positions`, the space or a lattice; else None."""
    own, space = AsScenario(state.env).positions, space_of(state)
    if own:
        points = np.asarray(own(state))
        if points.shape != (state.size(), 2) or points.dtype.kind not in "iuf":
            raise PomgError(
                f"positions() returned {points.dtype} of shape {points.shape}.",
                f"Return an x and a y for each row, in an array of shape {(state.size(), 2)}.",
            )
        return points
    if space:
        return np.stack([state["x"], state["y"] * (-1 if isinstance(space, Grid) else 1)], axis=1)
    if {"row", "column"} <= set(state.attributes):
        points = np.stack([state["column"], state["row"]], axis=1)
        # Newcomers have no cell of their own, and then the network is laid out instead.
        if points.dtype.kind == "i" and len(np.unique(points @ [1, 2**31])) == len(points):
            return points * [1, -1]
    return None


def changed_ties(state: State, before: State) -> bool:
    """Whether the picture is laid out by the ties, and they differ between two states."""
    laid_out = given_positions(state) is None and not _Appearance(state.env).regions
    if not laid_out or state.graph is before.graph or _drawn_reference(state):
        return False
    return not all(map(np.array_equal, state.graph.ties()[:2], before.graph.ties()[:2]))


def minor_role(state: State) -> tuple[str, Array]:
    """The rarer of two roles, and its rows. In a network they are drawn as squares."""
    role, ids = state.columns.get("role"), state.everyone
    if role is None or not isinstance(role.kind, Choice) or len(role.kind.labels) != 2:
        return "", ids[:0]
    if space_of(state):
        return "", ids[:0]
    roles = state.read("role", ids)
    rarer = int((roles == 1).sum() <= len(ids) / 2)
    return role.kind.labels[rarer], ids[roles == rarer]


def _around(points: Array, margin: float) -> Bounds:
    known = points[np.isfinite(points).all(axis=1)].astype(np.float64)
    known = known if len(known) else np.zeros((1, 2))
    (left, bottom), (right, top) = known.min(axis=0) - margin, known.max(axis=0) + margin
    return float(left), float(bottom), float(right), float(top)
