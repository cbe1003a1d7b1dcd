"""Time and memory of `opinion` with 10 million agents. It needs about 4 GB."""

import resource
import time

import pomg

begun = time.process_time()
sim = pomg.Sim(pomg.make("opinion", network="barabasi-albert:n=10000000,m=5"))
print(f"start: {time.process_time() - begun:.0f} s")
for policy in ("voter", "bounded-confidence"):
    for scheduler in ("synchronous", "shuffled"):
        sim.intervene({"set": {"policy": policy, "scheduler": scheduler}})
        begun = time.process_time()
        sim.play(2)
        print(f"{policy}, {scheduler}: {(time.process_time() - begun) / 2:.1f} s a round")
numbers = sum(values.nbytes for values in sim.state.arrays.values())
ties = sim.state.graph.sources.nbytes + sim.state.graph.offsets.nbytes
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(f"columns {numbers / 1e9:.2f} GB, ties {ties / 1e9:.2f} GB, peak {peak:.1f} GB")
