"""`optimist evaluate`."""

import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from optimist.cli.options import POLICY_HELP, AsJson, Columns, parse_policies
from optimist.cli.output import err, number, out, print_json, printable, progress, table

if TYPE_CHECKING:
    from optimist.offline.evaluation.evaluator import Evaluation

USUAL_ARMS = 20


def evaluate(
    log: Annotated[Path, Argument(help="From `optimist export`, or any with arm, probability and reward.")],
    policy: Annotated[list[str] | None, Option(help=POLICY_HELP)] = None,
    arm: Annotated[list[str] | None, Option(help="Serve this arm always.", show_default="each in turn")] = None,
    missing: Annotated[Literal["zero", "ignore"] | None, Option(help="What an empty reward means.")] = None,
    columns: Columns = None,
    seed: Annotated[int, Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Estimate what other policies would have earned on a log."""
    from optimist.offline.evaluation import evaluator
    from optimist.offline.evaluation.log import Log
    from optimist.offline.files.layout import DECISIONS, Roles
    from optimist.offline.files.rows import RowFile

    with progress("Checking", 1) as advance:
        rows = Log(RowFile(log, Roles.of(DECISIONS, columns)), missing, advance)
    if rows.lists_actions and not (arm or policy):
        policy = ["uniform", "linucb"]
    if not (arm or policy) and len(rows.arms) > USUAL_ARMS:
        err.print(f"These are the first {USUAL_ARMS} of {len(rows.arms):,} arms. Name others with --arm.")
    arms = arm or ([] if policy else rows.arms[:USUAL_ARMS])
    targets: dict[str, Any] = {f"always {each}": each for each in arms} | parse_policies(policy or [])
    with progress("Evaluating", 1) as advance:
        found = evaluator.evaluate(rows, targets, seed, advance)

    refused = {name: result for name, result in found.policies.items() if isinstance(result, str)}
    if as_json:
        policies = asdict(found)["policies"] | {name: {"refused": reason} for name, reason in refused.items()}
        print_json({"rows": rows.rows, "left_out": rows.left_out, "logged": asdict(found.logged), "policies": policies})
    else:
        _show(found, rows.left_out)
    for name, reason in refused.items():
        err.print(f"No estimate for {printable(name)}. {reason}", style="red")
    if refused:
        sys.exit(1)


def _show(found: Evaluation, left_out: Mapping[str, int]) -> None:
    shown = table("Policy", "Estimator", numbers=["Mean reward", "Low", "High", "Effective rows"])
    for name, estimates in ({"as logged": {"mean": found.logged}} | found.policies).items():
        if isinstance(estimates, str):
            continue
        for estimator, each in estimates.items():
            figures = ["–", "–", "–", "too few"]
            if each:
                figures = [*map(number, (each.value, each.low, each.high)), f"{each.effective_rows:,.0f}"]
            shown.add_row(printable(name), estimator, *figures)
    out.print(shown)
    for why, count in left_out.items():
        out.print(f"{count:,} rows were left out as {why}.", style="dim")
