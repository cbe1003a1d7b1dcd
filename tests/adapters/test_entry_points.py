"""Components from another package, installed as a user would install it."""

import json
import os
import subprocess
import sys
import zipfile

import pomg

MODULE = """
import pomg
from pomg.envs.opinion import Opinion

class Polls(Opinion):
    n = 7

def backward(state, ids, rng):
    return pomg.Turns.one_by_one(ids[::-1])

def stubborn(obs, rng, at: float = 0.5):
    return {"opinion": at}
"""
FILES = {
    "polls.py": MODULE,
    "polls-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: polls\nVersion: 1\n",
    "polls-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "polls-1.dist-info/RECORD": "",
    "polls-1.dist-info/entry_points.txt": """
[pomg.scenario]
polls = polls:Polls
[pomg.scheduler]
backward = polls:backward
shuffled = polls:backward
[pomg.policy]
stubborn = polls:stubborn
""",
}


def test_an_installed_package_adds_names_and_replaces_none(tmp_path):
    wheel, site = tmp_path / "polls-1-py3-none-any.whl", tmp_path / "site"
    with zipfile.ZipFile(wheel, "w") as packed:
        for name, text in FILES.items():
            packed.writestr(name, text)

    def python(*args):
        env = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, "-m", *args], env=env, text=True)

    def run(*args):
        return json.loads(python("pomg", "run", "polls", "--rounds", "1", "--json", *args))

    python("pip", "install", "--no-index", "--target", site, wheel)
    played = run("--scheduler", "backward", "--policy", "stubborn:at=0.25")
    assert played["outcomes"] == {"mean": 0.25, "variance": 0}
    shipped = pomg.run("opinion", n=7, rounds=1, scheduler="shuffled")
    assert run("--scheduler", "shuffled")["digest"] == shipped.digest
