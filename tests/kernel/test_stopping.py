"""A compiled loop can be stopped, and its cache can be damaged, full or missing."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import pomg
from pomg.kernel import fast
from pomg.kernel.loop.each.compiler import machine
from tests.kernel.test_each import compiled
from tests.kernel.test_meaning import game

TEXT = "define i64 @run(i64* %frame) {{\nret i64 {}\n}}"


def endless(world, me, action, rng):
    total = 0.0
    while world.round == 2:
        total += rng.uniform("again")
    return total


def test_ctrl_c_ends_an_endless_compiled_rule_and_other_threads_go_on(monkeypatch):
    monkeypatch.setenv("POMG_COMPILE", "1")
    sim = pomg.Sim(game(endless, rounds=2)).play(1)
    assert not sim.sweeps.reasons and not sim.sweeps.plain
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        sim.play()


def hoarding(world, me, action, rng):
    items = []
    while True:
        items.append(1.0)


def test_a_list_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setenv("POMG_MAX_SLOTS", "1000000")
    with pytest.raises(pomg.PomgError, match="POMG_MAX_SLOTS"):
        compiled(game(hoarding))


WORKER = """
import os, sys, pomg
from pomg.audit.running.workers import _begin
from tests.kernel.test_meaning import game
from tests.kernel.test_stopping import endless
sim = pomg.Sim(game(endless, rounds=2)).play(1)
_begin(None, None, int(sys.argv[1]), None)
print("looping", flush=True)
sim.play()
"""
PARENT = """
import os, subprocess, sys
subprocess.run([sys.executable, "-c", sys.argv[1], str(os.getpid())])
"""


def test_a_worker_in_a_compiled_loop_ends_with_its_parent():
    parent = subprocess.Popen(
        [sys.executable, "-c", PARENT, WORKER],
        stderr=subprocess.PIPE,
        env=os.environ | {"POMG_COMPILE": "1"},
    )
    assert parent.stderr.readline() == b"looping\n"
    time.sleep(0.1)
    parent.kill()
    assert parent.communicate(timeout=60)[1] == b""  # the pipe closes when the worker has ended


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "pomg" / "loops"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:200], lambda b: b[:-1] + b"?"])
def test_a_damaged_loop_is_made_again(cache, damage):
    machine.Machine(TEXT.format(7)).trust()
    assert machine.Machine(TEXT.format(7)).tried
    [file] = cache.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    again = machine.Machine(TEXT.format(7))
    assert not again.tried and again.run(None) == 7
    again.trust()
    assert machine.Machine(TEXT.format(7)).tried


def test_the_cache_drops_what_was_used_longest_ago(cache, monkeypatch):
    for number in range(3):
        machine.Machine(TEXT.format(number)).trust()
        for file in cache.iterdir():
            os.utime(file, (0, file.stat().st_mtime - 100))
    monkeypatch.setattr(machine, "_MOST_BYTES", sum(f.stat().st_size for f in cache.iterdir()) + 20)
    assert machine.Machine(TEXT.format(0)).tried
    machine.Machine(TEXT.format(3)).trust()
    kept = [machine.Machine(TEXT.format(number)).tried for number in range(4)]
    assert kept == [True, False, True, True]


def test_without_a_cache_loops_run_all_the_same(cache):
    cache.parent.write_text("a file, where the folder would be")
    loop = machine.Machine(TEXT.format(5))
    loop.trust()
    assert loop.run(None) == 5


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_file_of_numbas_is_made_again(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert fast.compiled(doubled)(2) == 4
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert fast.compiled(doubled)(3) == 6
    mended = fast.compiled(doubled)
    assert mended(4) == 8 and mended.stats.cache_hits


def test_numba_needs_no_folder_to_write_to(monkeypatch):
    def nowhere(function):
        raise RuntimeError("cannot cache function: no locator available")

    monkeypatch.setattr(fast, "_Cache", nowhere)
    assert fast.compiled(doubled)(2) == 4
