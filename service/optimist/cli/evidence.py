"""Commands for what an experiment has shown, and for the data behind it."""

import hashlib
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from optimist.cli.options import POLICY_HELP, AsJson, parse_policies
from optimist.cli.output import err, number, out, print_json, printable, progress, table
from optimist.cli.remote import LOCAL, Experiment, Remote, Url, path_of
from optimist.errors import InputError

app = typer.Typer()


@app.command()
def report(experiment: Experiment, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """Say which arm is best, if that can be said, and what the policy earned."""
    found = Remote(url).call("GET", f"{path_of(experiment)}/report")
    if as_json:
        print_json(found)
        return
    shown = table("Arm", numbers=["Mean", "Low", "High", "Decisions compared"])
    for name, arm in found["arms"].items():
        shown.add_row(printable(name), *(number(arm[end]) for end in ("mean", "low", "high")), f"{arm['decisions']:,}")
    out.print(printable(found["verdict"]) + "\n", style="bold")
    out.print(shown)
    if lift := found["lift"]:
        mean, low, high = (number(lift[end], "+.4g") for end in ("mean", "low", "high"))
        out.print(f"\nLift over the holdout: {mean} a decision ({low} to {high}).")
    for finding in found["health"]:
        out.print(finding["message"], style="yellow")
    for assumption in found["assumptions"]:
        out.print(assumption, style="dim")


@app.command("import")
def import_results(
    experiment: Experiment,
    file: Annotated[Path, Argument(help="Rows (arm, reward, features) or totals (arm, decisions, rewards).")],
    url: Url = LOCAL,
    as_json: AsJson = False,
) -> None:
    """Warm-start an experiment from past results. A bad file changes nothing, and the same data counts once."""
    from optimist.analysis.results import Results
    from optimist.experiment.definition import Definition

    remote = Remote(url)
    summary = remote.call("GET", path_of(experiment))
    stored = {"config": summary["config"], "shape": summary["shape"], "slots": list(summary["arms"])}
    results = Results(file, Definition.model_validate(stored), has_decisions=summary["decisions"] > 0)

    digest = hashlib.sha256()
    with progress("Checking", 1) as advance:
        for part in results.parts(advance):
            digest.update("".join(row.model_dump_json() for row in part).encode())
    counts = {"applied": 0, "duplicate": 0}
    with progress("Importing", 1) as advance:
        for place, part in enumerate(results.parts(advance)):
            body = {"id": digest.hexdigest(), "part": place, "rows": [row.model_dump() for row in part]}
            status = remote.call("POST", f"{path_of(experiment)}/import", body)["status"]
            counts[status] += sum(row.count for row in part)
    if not any(counts.values()):
        raise InputError(f"{file} has no results.")
    if results.ignored_context:
        err.print("This experiment takes no features, so the other columns were not used.")
    if as_json:
        print_json({"imported": counts["applied"], "already_imported": counts["duplicate"]})
    else:
        before = f" {counts['duplicate']:,} had been imported before." if counts["duplicate"] else ""
        out.print(f"Imported {counts['applied']:,} decisions.{before}")


@app.command()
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
