"""Agent updates per CPU second through `pomg.run`, beside Mesa and a fused Numba loop.

    python benchmarks/kernel.py [--agents 10000] [--peers ../shared/bench/peers.py]

Needs mesa. All three play the same network; set-up is left out, as it is for the peers.
"""

import argparse
import runpy
from pathlib import Path

import networkx as nx
import numpy as np

import pomg

PEERS = Path(__file__).parents[2] / "shared" / "bench" / "peers.py"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--agents", type=int, default=10_000)
    parser.add_argument("--peers", type=Path, default=PEERS)
    args = parser.parse_args()
    peers, n = runpy.run_path(str(args.peers)), args.agents
    graph, start = nx.barabasi_albert_graph(n, 5, seed=1), np.random.default_rng(0).random(n)
    network = pomg.Network.numbered(pomg.Graph.of(n, *np.array(graph.edges).T))
    print("| Policy | Scheduler | pomg | Mesa | Fused loop | pomg / Mesa |\n" + "|---" * 6 + "|")
    for policy in ("voter", f"bounded-confidence:epsilon={peers['EPSILON']}"):
        for scheduler in ("synchronous", "shuffled"):
            case = graph, start, policy == "voter", scheduler == "shuffled"
            env = pomg.make("opinion", network=network, scheduler=scheduler, policy=policy)
            sim = pomg.run(env, rounds=0).fork(rounds=10**9)
            rounds = (
                lambda sim=sim: sim.play(1),
                peers["mesa_round"](*case),
                peers["limit_round"](*case),
            )
            ours, mesa, fused = (peers["updates_per_second"](play, n) for play in rounds)
            rates = " | ".join(f"{rate / 1e6:.2f} M" for rate in (ours, mesa, fused))
            print(f"| {policy.partition(':')[0]} | {scheduler} | {rates} | {ours / mesa:.1f} |")


if __name__ == "__main__":
    main()
