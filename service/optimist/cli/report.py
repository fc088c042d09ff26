"""`optimist report`."""

from optimist.cli.options import AsJson
from optimist.cli.output import number, out, print_json, printable, table
from optimist.cli.remote import LOCAL, Experiment, Remote, Url, path_of


def report(experiment: Experiment, url: Url = LOCAL, as_json: AsJson = False) -> None:
    """Say which arm is best, if that can be said, and what the policy earned."""
    found = Remote(url).call("GET", f"{path_of(experiment)}/report")
    if as_json:
        print_json(found)
        return
    shown = table("Arm", numbers=["Mean", "Low", "High", "Trials compared"])
    for name, arm in found["arms"].items():
        shown.add_row(printable(name), *(number(arm[end]) for end in ("mean", "low", "high")), f"{arm['decisions']:,}")
    out.print(printable(found["verdict"]) + "\n", style="bold")
    out.print(shown)
    if lift := found["lift"]:
        mean, low, high = (number(lift[end], "+.4g") for end in ("mean", "low", "high"))
        out.print(f"\nLift over the holdout: {mean} a trial ({low} to {high}).")
    for finding in found["health"]:
        out.print(finding["message"], style="yellow")
    for assumption in found["assumptions"]:
        out.print(f"Assumed: {assumption}", style="dim")
