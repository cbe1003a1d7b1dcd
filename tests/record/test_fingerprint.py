from pathlib import Path

import pytest

import pomg
from pomg.io.fingerprint import fingerprint, value_digest

CELL = """
WEIGHT = 0.5
class Rule:
    def __init__(self):
        self.start = 1
    def __call__(self, obs, rng):
        return {"opinion": obs["opinion"] * WEIGHT}
"""


def defined(cell, file):
    names = {"__name__": "__main__"}
    exec(compile(cell, file, "exec"), names)
    return value_digest(names["Rule"])


@pytest.mark.parametrize("edit", [("0.5", "0.6"), ("start = 1", "start = 2"), (" * ", " + ")])
def test_an_edited_cell_is_noticed_and_one_that_ran_again_is_not(edit):
    assert defined(CELL, "cell 1") == defined("\n\n" + CELL, "cell 2")
    assert defined(CELL, "cell 1") != defined(CELL.replace(*edit), "cell 1")


def test_a_helper_that_is_imported_late_is_hashed():
    Path("rule.py").write_text("def rule(obs, rng):\n    import late_helper\n")
    Path("late_helper.py").write_text("X = 1\n")
    env = pomg.make("opinion", policy="rule.py:rule")
    before = fingerprint(env)
    Path("late_helper.py").write_text("X = 2\n")
    assert fingerprint(env) != before


def test_components_of_one_name_keep_their_own_versions():
    versions = fingerprint(pomg.make("opinion", scheduler="random", policy="random"))["versions"]
    assert {"scheduler random", "policy random"} <= versions.keys()
