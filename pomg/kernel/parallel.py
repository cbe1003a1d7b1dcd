"""The PettingZoo side of an `Env`."""

from pettingzoo import ParallelEnv


class ParallelAPI(ParallelEnv):
    pass
