"""What scenarios and components are written with. `pomg` itself offers the same names."""

from pomg.kernel.actions import Aimed
from pomg.kernel.adapters.aec import TurnByTurn
from pomg.kernel.adapters.gym import Learner
from pomg.kernel.columns import hidden, own, shown
from pomg.kernel.component import (
    Component,
    Count,
    NonNegative,
    Positive,
    PositiveCount,
    Share,
    declared,
    declares,
)
from pomg.kernel.env import Env, Stage
from pomg.kernel.errors import PomgError, PomgWarning
from pomg.kernel.events import Event
from pomg.kernel.fast import Array
from pomg.kernel.feed import Feed
from pomg.kernel.kinds import Choice, Number, PerSource, Shares, Target, Text
from pomg.kernel.minds import Mind
from pomg.kernel.names import register
from pomg.kernel.network import Graph, Network
from pomg.kernel.observation import Brief, Observation, Seen, Turn
from pomg.kernel.profile import profile
from pomg.kernel.rng import Rng
from pomg.kernel.run import make, run
from pomg.kernel.sim import Sim
from pomg.kernel.spec import Exposure, File, Policy, Population, Prior, Scheduler, build
from pomg.kernel.stack import run_many
from pomg.kernel.state import State
from pomg.kernel.turns import Turns
from pomg.kernel.watchers import Step, Watcher

__all__ = [
    "Aimed",
    "Array",
    "Brief",
    "Choice",
    "Component",
    "Count",
    "Env",
    "Event",
    "Exposure",
    "Feed",
    "File",
    "Graph",
    "Learner",
    "Mind",
    "Network",
    "NonNegative",
    "Number",
    "Observation",
    "PerSource",
    "Policy",
    "PomgError",
    "PomgWarning",
    "Population",
    "Positive",
    "PositiveCount",
    "Prior",
    "Rng",
    "Scheduler",
    "Seen",
    "Share",
    "Shares",
    "Sim",
    "Stage",
    "State",
    "Step",
    "Target",
    "Text",
    "Turn",
    "TurnByTurn",
    "Turns",
    "Watcher",
    "build",
    "declared",
    "declares",
    "hidden",
    "make",
    "own",
    "profile",
    "register",
    "run",
    "run_many",
    "shown",
]
