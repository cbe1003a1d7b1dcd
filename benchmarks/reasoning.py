"""Does a real reasoning model play, with its reasoning kept apart?

    python benchmarks/reasoning.py llama.cpp    # with pomg's defaults; see servers.py for its needs
    python benchmarks/reasoning.py local        # with 128 tokens of reasoning, in 13 GB of memory

Two agents of SmolLM3-3B each make a choice and say a line.
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from servers import serving

import pomg
from pomg.llm import Session
from pomg.policies.llm import LLM

MODEL = "HuggingFaceTB/SmolLM3-3B"


class Picnic(pomg.Env):
    """Friends plan a picnic for today. It is raining hard."""

    n, rounds, network = 2, 1, "empty"
    hints = {"wording": "prose"}
    actions = {
        "plan": pomg.Choice("go", "go another day", about="What do you want to do?"),
        "say": pomg.Text(25, "What do you say to your friend?"),
    }

    def transition(self, state, ids, actions, rng):
        state.post(ids, actions["say"])


def main(where):
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        session = stack.enter_context(Session(store=scratch / "replies.sqlite", calls=[]))
        if where == "local":
            policy = LLM(MODEL, reasoning_effort="minimal")
        else:
            server = stack.enter_context(serving(where, MODEL, scratch, slots=2))
            policy = LLM(MODEL, server=server, timeout=3600)
        sim = pomg.run(Picnic, policy=policy)
    for call in session.calls:
        reply = call.reply
        print(f"{call.agent} {call.purpose}: {reply.tokens_out} tokens, {call.failure or 'read'}")
        print(f"  reasoning: {reply.reasoning[:70]!r} ({len(reply.reasoning.split())} words)")
        print(f"  {call.answer!r} as {call.read!r}")
    print(sim.outcomes, sim.posts["text"].tolist(), f"{session.tokens} tokens billed", sep="\n")


if __name__ == "__main__":
    main(sys.argv[1])
