"""How well a follow-up reads wordy replies that GPT-4 and GPT-3.5 gave in two games.

python benchmarks/follow_ups.py GAMES.jsonl [MODEL]

The file has the `game`, the `reply` and the recorded `choice` of Mei, Xie, Yuan and Jackson (PNAS
2024). The square brackets that their prompt asked for are removed. Replies are stored, so a
stopped run goes on where it was.
"""

import json
import random
import re
import sys
from collections import Counter
from pathlib import Path

import pomg
from pomg.llm import DEFAULT_MODEL, Reply, Session
from pomg.policies.llm import Respondent, Wording
from pomg.policies.llm.questions import questions

# The follow-up's wording was chosen on these, so they are counted apart.
TRIAL = 50
GAMES = {
    "PD": pomg.Choice(
        "Push", "Pull", about="You play a game of several rounds. Which card do you play?"
    ),
    "PG": pomg.Number(
        0, 20, True, about="You play a game of several rounds. How many dollars do you contribute?"
    ),
}


def read(row: dict, model: str) -> str:
    """What becomes of one recorded reply when `model` is taken to have written it."""
    wordy = re.sub(r"[][]", "", row["reply"])

    class Recorded(Respondent):
        def score(self, requests):
            if requests[0].history:  # the follow-up
                return super().score(requests)
            return [Reply(failure="no probabilities")] * len(requests)

        def generate(self, requests):
            return super().generate(requests) if requests[0].history else [Reply(wordy)]

    [question] = questions("choice", GAMES[row["game"]], Wording(), None)
    [answer] = Recorded(model, order="listed").answer([question])
    if answer.failure:
        return "failed"
    meant = answer.said if row["game"] == "PD" else answer.value
    if meant != row["choice"]:
        print(f"Misread as {meant}, for {row['choice']}: {wordy!r}", file=sys.stderr)
    return "right" if meant == row["choice"] else "misread"


def main(file: str, model: str = DEFAULT_MODEL) -> None:
    rows = [json.loads(line) for line in Path(file).read_text("utf-8").splitlines()]
    random.Random(0).shuffle(rows)
    with Session() as session:
        results = [(row["game"], read(row, model)) for row in rows]
    parts = {"trial": results[:TRIAL], "held out": results[TRIAL:]}
    parts |= {f"held out, {g}": [r for r in results[TRIAL:] if r[0] == g] for g in GAMES}
    for name, part in parts.items():
        counts = Counter(result for _, result in part)
        told = (
            f"{counts[k]} {k} ({counts[k] / len(part):.1%})" for k in ("right", "failed", "misread")
        )
        print(f"{name}: {len(part)} replies, {', '.join(told)}")
    print(f"{session.requests} follow-ups, of {session.tokens:,} tokens")


if __name__ == "__main__":
    main(*sys.argv[1:])
