"""What a record costs: CPU time as a share of the run's, and memory over the rounds."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pomg

CASES = {
    "10,000 agents, synchronous, 3,000 rounds": {"n": 10_000, "rounds": 3000},
    "10,000 agents, shuffled, 500 rounds": {"n": 10_000, "rounds": 500, "scheduler": "shuffled"},
    "100 agents, synchronous, 10,000 rounds": {"n": 100, "rounds": 10_000},
    "100 agents, synchronous, 50 rounds": {"n": 100, "rounds": 50},
}


def timed(function, *arguments, **named):
    began = time.process_time()
    return function(*arguments, **named), time.process_time() - began


def compare(env, detail):
    """CPU seconds without a record and with one. The runs take turns, to share the noise."""
    with tempfile.TemporaryDirectory() as folder:
        sim, bare = timed(pomg.Sim, env)
        recorder, recorded = timed(pomg.io.recording, env, folder, detail=detail)
        while not sim.done:
            bare += timed(sim.play, env.rounds // 50)[1]
            recorded += timed(recorder.sim.play, env.rounds // 50)[1]
        bare += timed(lambda: sim.digest)[1]  # which `pomg run` prints
        return bare, recorded + timed(recorder.close)[1]


def cost():
    for name, settings in CASES.items():
        env = pomg.make("opinion", **settings)
        compare(env.replace(rounds=50, n=100), "actions")  # imports and compiled code
        bare, default = compare(env, "outcomes")
        without, full = compare(env.replace(rounds=min(env.rounds, 200)), "actions")
        print(
            f"{name}: {bare:.3f} s; outcomes {default / bare - 1:+.0%} ({default - bare:+.3f} s); "
            f"actions, up to 200 rounds: {full / without:.1f} times as long",
            flush=True,
        )


def memory():
    for detail in ("outcomes", "actions"):
        commands = [[sys.executable, __file__, detail, str(rounds)] for rounds in (1000, 10_000)]
        short, long = (int(subprocess.check_output(command)) for command in commands)
        print(f"peak memory, 1,000 agents, {detail}: {short} MB at 1,000 rounds, {long} at 10,000")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        env = pomg.make("opinion", n=1000, rounds=int(sys.argv[2]))
        with (
            tempfile.TemporaryDirectory() as out,
            pomg.io.recording(env, out, detail=sys.argv[1]) as r,
        ):
            r.sim.play()
        status = Path("/proc/self/status")  # ru_maxrss starts from the parent's on Linux
        if status.exists():
            print(int(status.read_text().split("VmHWM:")[1].split()[0]) // 1024)
        else:
            print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 2**20)
    else:
        cost()
        memory()
