"""`pomg run`."""

from pathlib import Path
from typing import Annotated

import typer

from pomg.cli import common
from pomg.kernel.run import run


def command(
    scenario: common.Scenario,
    network: common.Network = None,
    population: common.Population = None,
    prior: common.Prior = None,
    scheduler: common.Scheduler = None,
    exposure: common.Exposure = None,
    policy: common.Policy = None,
    settings: common.Settings = None,
    rounds: common.Rounds = None,
    seed: common.Seed = 0,
    out: Annotated[Path | None, typer.Option(help="A folder for the record.")] = None,
    as_json: common.Json = False,
) -> None:
    """Play a scenario once. What is not given keeps the scenario's default."""
    with common.quiet_stdout(as_json):
        env = common.scenario_from(
            scenario,
            settings,
            network=network,
            population=population,
            prior=prior,
            scheduler=scheduler,
            exposure=exposure,
            policy=policy,
            rounds=rounds,
        )
        sim = run(env, seed=seed)
    if as_json:
        common.print_json(
            {"digest": sim.digest, "outcomes": sim.outcomes, "failures": sim.failures}
        )
        return
    print(f"After {sim.completed} rounds:")
    for name, value in sim.outcomes.items():
        print(f"  {name}: {value:.6g}")
    for reason, count in sim.failures.items():
        print(f"{count} actions failed: {reason}")
    print(f"digest: {sim.digest}")
