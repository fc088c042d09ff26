"""`optimist evaluate`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from optimist.cli.options import POLICY_HELP, AsJson, parse_policies
from optimist.cli.output import err, number, out, print_json, printable, progress, table


def evaluate(
    log: Annotated[Path, Argument(help="From `optimist export`, or any with arm, probability and reward.")],
    policy: Annotated[list[str] | None, Option(help=POLICY_HELP)] = None,
    arm: Annotated[list[str] | None, Option(help="Serve this arm always.", show_default="each in turn")] = None,
    missing: Annotated[Literal["zero", "ignore"] | None, Option(help="What an empty reward means.")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Estimate what other policies would have earned on a log."""
    from optimist.analysis import evaluation
    from optimist.analysis.logged import Log

    with progress("Checking", 1) as advance:
        rows = Log(log, missing, advance)
    arms = arm or ([] if policy else rows.arms[:20])
    targets: dict[str, Any] = {f"always {each}": each for each in arms} | parse_policies(policy or [])
    with progress("Evaluating", 1) as advance:
        found = evaluation.evaluate(rows, targets, seed, advance)

    refused = {name: result for name, result in found.policies.items() if isinstance(result, str)}
    if as_json:
        policies = {
            name: {"refused": refused[name]} if name in refused else r for name, r in asdict(found)["policies"].items()
        }
        print_json({"rows": rows.rows, "left_out": rows.left_out, "logged": asdict(found.logged), "policies": policies})
    else:
        shown = table("Policy", "Estimator", numbers=["Mean reward", "Low", "High", "Effective rows"])
        for name, result in ({"as logged": {"mean": found.logged}} | found.policies).items():
            for estimator, each in () if isinstance(result, str) else result.items():
                figures = (
                    [*map(number, (each.value, each.low, each.high)), f"{each.effective_rows:,.0f}"]
                    if each
                    else ["–"] * 3 + ["too few"]
                )
                shown.add_row(printable(name), estimator, *figures)
        out.print(shown)
        for why, count in rows.left_out.items():
            out.print(f"{count:,} rows were left out as {why}.", style="dim")
    for name, reason in refused.items():
        err.print(f"No estimate for {printable(name)}. {reason}", style="red")
    if refused:
        sys.exit(1)
