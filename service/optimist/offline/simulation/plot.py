"""Regret curves as a picture."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from optimist.offline.simulation.comparison import Curves


def plot_regret(curves: dict[str, Curves], path: Path) -> None:
    """Save a picture of regret curves. Bounds lie far above real regret, so they get a second, logarithmic panel."""
    has_bounds = any(each.bound is not None for each in curves.values())
    figure = Figure(figsize=(11 if has_bounds else 6.5, 4.2), layout="constrained")
    panels = figure.subplots(1, 1 + has_bounds, squeeze=False)[0]
    draw_regret(panels[0], curves)
    panels[0].set_title("Mean regret, ± 2 standard errors")
    if has_bounds:
        draw_regret(panels[1], curves, bounds=True)
        panels[1].set(title="Against the proven bounds", xscale="log", yscale="log")
    figure.savefig(path, dpi=130)


def draw_regret(axes: Axes, curves: dict[str, Curves], *, bounds: bool = False) -> None:
    """Draw each policy's mean regret, with its errors or else its bound."""
    for name, each in curves.items():
        first = 1 if bounds else 0  # a logarithmic axis has no place for time 0
        times, mean = each.times[first:], each.mean[first:]
        (line,) = axes.plot(times, mean, label=name)
        if not bounds:
            axes.fill_between(times, mean - 2 * each.error, mean + 2 * each.error, color=line.get_color(), alpha=0.15)
        elif each.bound is not None:
            axes.plot(times, each.bound[first:], "--", color=line.get_color(), label=f"{name}: bound")
    axes.set(xlabel="Decisions", ylabel="Regret")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small")
