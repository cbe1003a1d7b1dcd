"""A real Dask scheduler and worker processes on 127.0.0.1."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def loopback(folder):
    """Gives a client and the two workers' processes, which start in `folder`."""
    from distributed import Client

    with ExitStack() as stack:

        def start(*args):
            command = [sys.executable, "-m", "dask", *args, *LOCAL]
            process = stack.enter_context(subprocess.Popen(command, cwd=folder, **QUIET))
            stack.callback(process.kill)
            return process

        file = folder / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", file)
        options = ["--scheduler-file", file, "--nthreads", "1", "--local-directory", folder]
        processes = [start("worker", way, *options) for way in ("--no-nanny", "--nanny")]
        while not (file.exists() and file.read_text().endswith("}")):
            assert scheduler.poll() is None, "the scheduler did not start"
            time.sleep(0.05)
        address = json.loads(file.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, processes
