"""What a record costs: CPU time as a share of the run's, and memory over the rounds."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pomg

CASES = {
    "10,000 agents, synchronous, 1,000 rounds": {"n": 10_000, "rounds": 1000},
    "10,000 agents, shuffled, 150 rounds": {"n": 10_000, "rounds": 150, "scheduler": "shuffled"},
    "100 agents, synchronous, 10,000 rounds": {"n": 100, "rounds": 10_000},
    "100 agents, synchronous, 50 rounds": {"n": 100, "rounds": 50},
}


def play(settings, detail):
    """CPU seconds, and the record's bytes."""
    env = pomg.make("opinion", **settings)
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        if detail is None:
            pomg.run(env)
        else:
            with pomg.io.recording(env, folder, detail=detail) as recorder:
                recorder.sim.play()
        seconds = time.process_time() - began
        return seconds, sum(file.stat().st_size for file in Path(folder).rglob("*.*"))


def cost():
    for name, settings in CASES.items():
        play(settings | {"rounds": 1}, "actions")  # imports and compiled code
        tries = [[play(settings, detail)[0] for detail in (None, "outcomes")] for _ in range(3)]
        bare, default = map(min, zip(*tries, strict=True))
        full, size = play(settings, "actions")
        print(
            f"{name}: {bare:.3f} s; outcomes {default / bare - 1:+.0%} ({default - bare:+.3f} s); "
            f"actions {full / bare - 1:+.0%}, {size / 1e6:.1f} MB",
            flush=True,
        )


def memory():
    for detail in ("outcomes", "actions"):
        commands = [[sys.executable, __file__, detail, str(rounds)] for rounds in (1000, 10_000)]
        short, long = (int(subprocess.check_output(command)) for command in commands)
        print(f"peak memory, 1,000 agents, {detail}: {short} MB at 1,000 rounds, {long} at 10,000")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        play({"n": 1000, "rounds": int(sys.argv[2])}, sys.argv[1])
        status = Path("/proc/self/status")  # ru_maxrss starts from the parent's on Linux
        if status.exists():
            print(int(status.read_text().split("VmHWM:")[1].split()[0]) // 1024)
        else:
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**20)
    else:
        cost()
        memory()
