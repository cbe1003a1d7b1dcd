"""A user's own scenario."""

import numpy as np

import pomg

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def echo(obs, rng, text: str = MARKUP):
    """Post the same text in every round."""
    return {"post": np.full(len(obs), text, object)}


class Board(pomg.Env):
    """People post on a <i>board</i>."""

    breaks: int = 0  # the round in which the transition has a slip

    network, n, rounds, policy, shows = "complete", 4, 10, echo, "posts"
    columns = {"written": pomg.shown(pomg.Number(0, integer=True))}
    actions = {"post": pomg.Text(30, "What do you post?")}

    @property
    def feeds(self):
        return {"feed": pomg.exposures.Posts(among=self.exposure)}

    def transition(self, state, ids, actions, rng):
        state["written"][ids] += 1
        if state.round == self.breaks:
            raise ZeroDivisionError("a slip")
        state.post(ids, actions["post"])

    def measure(self, state):
        return {"written": state["written"].sum()}
