"""`optimist simulate`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from optimist import limits
from optimist.cli.options import POLICY_HELP, AsJson, Columns, parse_policies
from optimist.cli.output import number, out, print_json, progress, table
from optimist.errors import InputError

if TYPE_CHECKING:
    from optimist.offline.simulation.comparison import Curves
    from optimist.offline.simulation.problems import Problem

PROBLEM = "The problem: give --rates, --linear or --csv"


def simulate(
    rates: Annotated[str | None, Option(help="Conversion rates, as in 0.02,0.04.", rich_help_panel=PROBLEM)] = None,
    linear: Annotated[
        int | None, Option(min=1, max=256, help="The dimensions of a synthetic problem.", rich_help_panel=PROBLEM)
    ] = None,
    arms: Annotated[int, Option(min=2, max=limits.ARMS, help="Of the linear problem.", rich_help_panel=PROBLEM)] = 5,
    shared: Annotated[
        bool, Option("--shared", help="Its requests bring new actions.", rich_help_panel=PROBLEM)
    ] = False,
    csv: Annotated[Path | None, Option(help="Labelled rows. Each label is an arm.", rich_help_panel=PROBLEM)] = None,
    label: Annotated[str, Option(help="The CSV's label column.", rich_help_panel=PROBLEM)] = "label",
    columns: Columns = None,
    policy: Annotated[list[str] | None, Option(help=POLICY_HELP, show_default="the usual ones")] = None,
    decisions: Annotated[int, Option(min=1, max=10**8, help="The traffic of one run.")] = 10_000,
    delay: Annotated[float, Option(min=0, max=1e7, help="How many decisions late rewards come, on average.")] = 0,
    batch: Annotated[int, Option(min=1, help="Decisions between deliveries of rewards.")] = 1,
    runs: Annotated[int | None, Option(min=1, max=10_000, show_default="20 for rates, else 4")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    plot: Annotated[Path | None, Option(help="Draw the regret curves in this .png, .svg or .pdf file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare policies offline, with the code that the service runs."""
    from optimist.offline.files.layout import IGNORE, Roles
    from optimist.offline.simulation.comparison import compare
    from optimist.offline.simulation.labelled import read_labelled
    from optimist.offline.simulation.problems import LinearProblem, Rates
    from optimist.offline.simulation.simulator import Simulation, Traffic
    from optimist.policies import POLICIES

    if [rates, linear, csv].count(None) != 2:
        raise InputError("Give exactly one of --rates, --linear and --csv.")
    if plot and (plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir()):
        raise InputError("--plot: name a .png, .svg or .pdf file in a folder that exists.")
    problem: Problem
    if csv:
        named = Roles.of({"label": ()}, columns).named
        problem = read_labelled(
            csv, dict(named).get("label", label), [header for role, header in named if role == IGNORE]
        )
        decisions = min(decisions, len(problem.labels))
    else:
        problem = LinearProblem(linear, arms, shared) if linear else Rates(_rates(rates or ""))
    usual = ["linucb", "linucb:alpha=1", "thompson"] if rates is None else ["ucb", "thompson", "ucb1", "uniform"]
    settings = {name: {"policy": spec} for name, spec in parse_policies(policy or usual).items()}
    for each in settings.values():
        if rates and (known := POLICIES.get(str(each["policy"].get("name")))) and not known.works_without_features:
            name = each["policy"]["name"]
            raise InputError(f"--policy: {name} needs a context, so use --linear or --csv in place of --rates.")
        Simulation(problem, each, Traffic(1)).run()  # so that a mistake shows before the long wait

    seeds = range(seed, seed + (runs or (20 if rates else 4)))
    with progress("Simulating", len(settings) * len(seeds)) as advance:
        curves = compare(problem, settings, Traffic(decisions, delay, batch), seeds, advance)
    _show(curves, as_json)
    if plot:
        from optimist.offline.simulation.plot import plot_regret

        plot_regret(curves, plot)


def _rates(text: str) -> list[float]:
    parts = text.replace(",", " ").split()
    try:  # all are percentages or none is, so that a decimal comma cannot pass for two rates
        in_percent = all(part.endswith("%") for part in parts)
        rates = [float(part[:-1]) / 100 if in_percent else float(part) for part in parts]
    except ValueError:
        rates = []
    if len(rates) < 2 or not all(0 <= rate <= 1 for rate in rates):
        raise InputError("--rates: give two or more between 0 and 1, as in 0.02,0.04 or 2%,4.5%.")
    return rates


def _show(curves: dict[str, Curves], as_json: bool) -> None:
    import numpy as np

    rows = {
        name: {
            "regret": float(each.mean[-1]),
            "standard_error": None if math.isnan(each.error[-1]) else float(each.error[-1]),
            "percentile_95": float(np.percentile(each.regret[:, -1], 95)),
            "bound": None if each.bound is None else float(each.bound[-1]),
            "best_arm_share": each.best_share,
            **{f"{kind}_after": after for kind, after in each.concluded.items()},
        }
        for name, each in sorted(curves.items(), key=lambda item: item[1].mean[-1])
    }
    first = next(iter(curves.values()))
    if as_json:
        print_json({"decisions": int(first.times[-1]), "runs": len(first.regret), "policies": rows})
        return
    titles = {"Regret": ",.1f", "± Error": ",.1f", "95th percentile": ",.1f", "Proven bound": ",.1f", "Best arm": ".0%"}
    titles |= {f"{kind.capitalize()} after": ",.0f" for kind in first.concluded}
    shown = table("Policy", numbers=list(titles))
    for name, row in rows.items():
        shown.add_row(name, *map(number, row.values(), titles.values(), strict=True))
    out.print(shown)
    out.print(f"Reward lost over {first.times[-1]:,.0f} decisions: the mean of {len(first.regret)} runs.", style="dim")
    if first.concluded:
        out.print("The last columns give the decisions by which half of the runs' reports named an arm.", style="dim")
