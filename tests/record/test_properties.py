"""What holds for every scenario."""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pomg
from pomg.io import open_record, recording
from pomg.io.fingerprint import value_digest
from pomg.kernel.loop.snapshot import restore, snapshot
from pomg.record import packing
from pomg.record.rows import DETAIL
from tests.record.scenarios import every_case, play_steps

CASES = every_case()
IN_TURNS = {name: env for name, env in CASES.items() if f"{name}, shuffled" not in CASES}
RESUME = """
import json, sys
import pomg
from pomg.io.fingerprint import value_digest
found = {}
for folder in sys.argv[1:]:
    with pomg.io.open_record(folder).resume() as recorder:
        sim = recorder.sim.play()
    found[folder] = [sim.digest, value_digest(sim.minds)]
print(json.dumps(found))
"""


def same_tables(a, b):
    assert a.tables == b.tables
    for name in a.tables:
        pd.testing.assert_frame_equal(a.table(name), b.table(name), check_exact=True, obj=name)


def test_a_checkpoint_at_any_turn_resumes_in_a_new_process(tmp_path):
    luck, expected = random.Random(0), {}
    for number, env in enumerate(CASES.values()):
        batch = luck.random() < 0.5
        whole, folder = pomg.Sim(env, number), str(tmp_path / f"{number}-{batch}")
        steps = play_steps(whole, 10**6, batch)
        expected[folder] = [whole.digest, value_digest(whole.minds)]
        with recording(env, folder, seed=number) as recorder:
            play_steps(recorder.sim, luck.randrange(steps), batch)
            if luck.random() < 0.5:
                recorder.sim.observe(batch=batch)  # between the halves of a turn
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", RESUME, *expected], cwd=root, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == expected


@pytest.mark.parametrize("name", ["market", "events and minds", "a condition"])
def test_a_snapshot_holds_all_of_a_run_at_every_turn(name):
    """Field by field, so that one added to the kernel cannot be forgotten."""
    derived = {"state", "turn", "briefs", "watchers", "_room", "_rows", "acting"}
    derived |= {"_living", "_listed", "_left", "aimed", "revision", "sweeps", "_checks", "_warned"}
    derived |= {"engine"}

    def fields(sim):
        every = vars(sim) | vars(sim.state)
        # Some are kept in more than one form.
        every |= {"_moment": sim.state.moment, "_graph": sim.state.graph, "_ties": None}
        every["planned"] = sim.plan and (sim.planned, sim.plan.numbers)
        return {k: value_digest(v) for k, v in every.items() if k not in derived}

    sim = pomg.Sim(CASES[name], 1)
    while play_steps(sim, 1, batch=True):
        twin = pomg.Sim(CASES[name], 1)
        restore(twin, packing.unpack(packing.pack(snapshot(sim))))
        assert fields(twin) == fields(sim)


@pytest.mark.parametrize("env", CASES.values(), ids=CASES)
def test_detail_changes_no_result_and_the_fullest_replays(env):
    whole = pomg.run(env, seed=3)
    for detail in DETAIL:
        with recording(env, detail, seed=3, detail=detail) as recorder:
            assert recorder.sim.play().digest == whole.digest
        assert recorder.sim.state.drew == whole.state.drew
    record = open_record("everything")
    replay = record.replay()
    assert replay, str(replay)
    assert replay.digest == whole.digest
    assert len(record.table("actions")) == whole.state.activations.sum()
    pd.testing.assert_frame_equal(record.measures, whole.measures)
    assert record.agents["id"].tolist() == whole.agents["id"].tolist()


@pytest.mark.parametrize("env", IN_TURNS.values(), ids=IN_TURNS)
def test_neither_batches_nor_a_stop_nor_an_idle_fork_show_in_the_tables(env):
    with recording(env, "single", detail="everything") as recorder:
        steps = play_steps(recorder.sim, 10**6)
    with recording(env, "first", detail="everything") as recorder:
        play_steps(recorder.sim, 1 + steps // 12, batch=True)
    with open_record("first").resume() as recorder:
        play_steps(recorder.sim, 1, batch=True)
        with recorder.fork("second") as fork:
            fork.sim.play()
    assert fork.sim.digest == open_record("single").digest
    same_tables(open_record("single"), open_record("second"))


@settings(max_examples=15)
@given(
    name=st.sampled_from(sorted(CASES)),
    steps=st.integers(0, 25),
    batch=st.booleans(),
    opened=st.booleans(),
    change=st.sampled_from([{}, {"scheduler": "random"}, {"policy": "random"}]),
)
def test_a_fork_at_any_turn_replays_from_round_0(name, steps, batch, opened, change):
    sim = pomg.Sim(CASES[name], 5)
    play_steps(sim, steps, batch)
    if opened:
        sim.observe(batch=batch)
    with tempfile.TemporaryDirectory() as folder:
        with recording(sim.fork(**change), folder, detail="actions") as recorder:
            digest = recorder.sim.play().digest
        replay = open_record(folder).replay()
    assert replay, str(replay)
    assert replay.digest == digest
    if not change:
        assert digest == sim.play().digest
