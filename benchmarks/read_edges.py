"""Time and peak memory of reading an edge list, from 1 to 10 million lines.

Each read has a process of its own, and its time includes the imports. The networks have one node
for every ten lines and their lines are in random order, which is the slow case.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

READ = """
import sys, time
start = time.perf_counter()
from pomg.io import read_network
edges = read_network(sys.argv[1], zeros=True).edges
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(edges, time.process_time(), time.perf_counter() - start, peak)
"""


def write(path: Path, lines: int, kind: str) -> None:
    rng = np.random.default_rng(lines)
    ends = rng.integers(lines // 10, size=(2, lines))
    columns = {"source": pa.array(ends[0]), "target": pa.array(ends[1])}
    if kind == "named":
        names = pa.array([f"user_{k}" for k in range(lines // 10)])
        columns = {name: names.take(rows) for name, rows in columns.items()}
        columns["weight"] = pa.array(rng.random(lines).round(4))
    plain = kind == "plain"
    options = csv.WriteOptions(
        include_header=not plain, delimiter=" " if plain else ",", quoting_style="none"
    )
    csv.write_csv(pa.table(columns), path, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[1, 3, 10])
    millions = parser.parse_args().millions
    print("| File | Lines | CPU s | Wall s | CPU s per million | Peak GB |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("plain", "named"):
            for size in millions:
                write(path := Path(folder) / "edges.txt", lines := int(size * 1e6), kind)
                output = subprocess.check_output([sys.executable, "-c", READ, path], text=True)
                edges, cpu, wall, peak = map(float, output.split())
                assert 0.99 * lines < edges <= lines
                print(
                    f"| {kind} | {lines:,} | {cpu:.1f} | {wall:.1f} | {cpu / size:.2f} "
                    f"| {peak * 1024 / 1e9:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
