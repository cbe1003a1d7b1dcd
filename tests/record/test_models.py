"""A record with a real language model: budgets, resuming, and replay without the model."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

from pomg.io import open_record

RUN = (
    "run cascade --network complete:n=3 --rounds 2 --scheduler shuffled --json --out run "
    "--policy llm:model=HuggingFaceTB/SmolLM2-135M-Instruct"
)
WITHOUT_TORCH = """
import sys
sys.modules.update(torch=None, transformers=None)
from pomg.cli import main
main(["replay", "run", "--json"])
"""


def test_a_spent_budget_resumes_and_the_record_replays_offline(cli, monkeypatch):
    estimate = json.loads(cli(f"{RUN} --dry-run")[1])["estimate"]
    assert estimate["calls"] > 2
    assert not Path("run").exists()

    code, _, err = cli(f"{RUN} --max-calls 2")
    assert code == 2
    assert "The same command goes on" in err
    assert open_record("run").status == "stopped"
    assert open_record("run").replay()

    monkeypatch.setenv("POMG_STORE", "cold.sqlite")
    result = json.loads(cli(RUN)[1])
    notes = pd.read_parquet("run/notes")
    assert len(notes) == 6
    assert notes["prompt"].str.len().min() > 100

    monkeypatch.setenv("POMG_STORE", "none.sqlite")
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["digest"] == result["digest"]
    assert not Path("none.sqlite").exists()

    record = open_record("run")
    record.replies.popitem()
    assert "The stored replies lack" in str(record.replay())
