"""Made the record in format_1, which every later release must open. Do not make it again."""

from pathlib import Path

import networkx as nx

import pomg

env = pomg.make(
    "opinion",
    network=nx.DiGraph([("a", "b"), ("b", "c")]),
    population={"id": ["a", "b", "c"], "opinion": [0.0, 0.5, 1.0]},
    policy="voter",
    rounds=3,
)
with pomg.io.recording(env, Path(__file__).with_name("format_1"), detail="everything") as recorder:
    sim = recorder.sim.play(1)
    sim.intervene({"use": "news", "text": "Hello", "inform": False})
    sim.observe()
    sim.step({"opinion": [0.0, 0.25, 1.0]})
    sim.intervene({"set": {"network": nx.DiGraph([("a", "b")])}})
    sim.play()
