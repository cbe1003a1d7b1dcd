"""CPU seconds a round, and peak memory, of `personality` once the agents' memories are full.

python benchmarks/personality.py [AGENTS] [SCENARIO]
"""

import resource
import sys
import time

import pomg

AGENTS = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
SCENARIO = sys.argv[2] if len(sys.argv) > 2 else "social-network"
WARM_UP, TIMED = 25, 10  # by then, every turn passes an entry through all three tiers

env = pomg.make(SCENARIO, policy="personality", n=AGENTS, rounds=WARM_UP + TIMED)
sim = pomg.Sim(env).play(WARM_UP)
start = time.process_time()
sim.play()
seconds = (time.process_time() - start) / TIMED
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
    1 if sys.platform == "darwin" else 1024
)
print(f"{SCENARIO}, {AGENTS:,} agents, {sim.state.graph.edges:,} ties")
print(f"{seconds:.2f} s a round, {peak / 1e9:.2f} GB at the peak")
