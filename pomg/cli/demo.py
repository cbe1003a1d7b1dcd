"""`pomg demo`."""

from pathlib import Path
from typing import Annotated

import typer

from pomg.audit.study import Study
from pomg.cli import analyze, audit, common

STUDY = Study(
    "opinion",
    title="Does open-mindedness bring people together?",
    network="barabasi-albert:n=200,m=10",
    policy="bounded-confidence:epsilon=0.15",
    rounds=30,
    factors={
        "scheduler": ["synchronous", "shuffled"],
        "exposure": ["neighbors", "similar:k=5"],
    },
    treatment={"policy.epsilon": 0.3},
    outcome="variance",
    margin=0.005,
    probe=False,
)


def command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The audit's folder.")] = Path(
        "pomg-demo"
    ),
    workers: audit.Workers = None,
    details: analyze.Details = False,
    as_json: common.Json = False,
) -> None:
    """Run a small audit on a generated network, and name its report."""
    if not as_json:
        print(
            "Does heeding more distant opinions bring people together, whoever acts when and "
            "sees what?\n",
            flush=True,
        )
    result = audit.play(STUDY, out, workers=workers)
    audit.conclude(result, as_json, details)
