"""How far one activation reaches, which decides whether turns can be batched."""

from typing import TYPE_CHECKING

from pomg.kernel.component import declared
from pomg.kernel.kinds import PerSource, Target
from pomg.kernel.observation import Brief

if TYPE_CHECKING:
    from pomg.kernel.env import Env
    from pomg.kernel.network import Graph

# Past this many pairs per agent, nearly all turns conflict and planning only costs memory.
_DENSE = 200


def undeclared(env: "Env", brief: Brief) -> list[str]:
    """The declarations whose absence keeps this stage's turns from being batched."""
    missing = [f"the scenario's `{k}`" for k in ("reads", "writes") if getattr(env, k) is None]
    feeds = [name for name in brief.feeds if declared(env.feeds[name], "hops") is None]
    return missing + [f"`hops` of the exposure rule of {name!r}" for name in feeds]


def reach(env: "Env", brief: Brief) -> tuple[int, int] | None:
    """The hops that an activation reads and writes, or None if that is not declared."""
    if undeclared(env, brief):
        return None
    reads, writes = env.reads or 0, env.writes or 0
    seen = max((declared(env.feeds[name], "hops") for name in brief.feeds), default=0)
    aimed = [k.feed for k in brief.actions.values() if isinstance(k, Target | PerSource)]
    if "inbox" in aimed:  # a message can come from anywhere
        return None
    if aimed and writes:  # a target is as far away as the feed reaches
        writes = max(writes, seen)
    derived = any(c.derive and c.visibility == "shown" for c in env.all_columns.values())
    return max(seen + reads if derived or aimed else seen, reads, writes), writes


def worth_planning(graph: "Graph", reads: int) -> bool:
    if reads < 2:
        return True
    paths = float((graph.degree.astype(float) ** 2).sum())
    return paths * (paths / max(len(graph.sources), 1)) ** (reads - 2) < _DENSE * graph.n + 2e7
