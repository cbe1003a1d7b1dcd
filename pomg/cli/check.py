"""`pomg check`."""

from typing import Annotated

import typer

from pomg.cli import common


def command(
    scenario: common.Scenario,
    network: common.Network = None,
    population: common.Population = None,
    prior: common.Prior = None,
    scheduler: common.Scheduler = None,
    exposure: common.Exposure = None,
    policy: common.Policy = None,
    settings: common.Settings = None,
    examples: Annotated[int, typer.Option(help="The small cases that each check tries.")] = 25,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SETTING",
            help="Do not vary this: network, n, scheduler, exposure or policy; repeatable.",
        ),
    ] = None,
    as_json: common.Json = False,
) -> None:
    """Test a scenario and its components on small cases. Exits 1 if a check fails."""
    from pomg.testing import results

    parts = {"network": network, "scheduler": scheduler, "exposure": exposure, "policy": policy}
    named = [name for name, given in parts.items() if given is not None]
    found = []
    with common.quiet_stdout(as_json):
        env = common.scenario_from(scenario, settings, population=population, prior=prior, **parts)
        for result in results(env, examples=examples, keep=[*(keep or []), *named]):
            found.append(result)
            if not as_json:
                print(result, flush=True)
    failed = [result.name for result in found if result.status == "failed"]
    if as_json:
        checks = [{**vars(result), "case": result.case and repr(result.case)} for result in found]
        common.print_json({"passed": not failed, "checks": checks})
    elif failed:
        print(f"\nFailed: {', '.join(failed)}. In a case, env is pomg.make({scenario!r}, ...).")
    else:
        print(f"\nNo check failed, in {sum(result.tried for result in found)} tries.")
    raise typer.Exit(1 if failed else 0)
