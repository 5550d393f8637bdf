"""Tables of results, as Markdown and as a plot."""

import math
from statistics import median

from ..rounds import ratios

OURS, THEIRS = "#1f6fb2", "#b4b9c0"
COLUMNS = 3


def table(title, unit, samples, *, better="less", plotted=True):
    """Plain data. `samples` has each row's measurements, one a round: seconds, for a unit in ms."""
    scale = 1000 if unit.startswith("ms") else 1
    samples = {name: [value * scale for value in values] for name, values in samples.items()}
    return {"title": title, "unit": unit, "samples": samples, "better": better, "plotted": plotted}


def number(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def is_ours(name):
    return name.startswith("Quoth")


def markdown(table):
    found = ratios(table["samples"])
    rounds = len(table["samples"]["Quoth"])
    rows = [[table["title"], table["unit"], "× Quoth", f"Range of {rounds} rounds"]]
    rows.append(["---", "--:", "--:", "--:"])
    for name, values in table["samples"].items():
        spread = f"{number(min(values))}–{number(max(values))}"
        rows.append([name, number(median(values)), number(found[name]), spread])
    lines = [f"| {' | '.join(row if rounds > 1 else row[:-1])} |" for row in rows]
    ahead = [
        name
        for name, ratio in found.items()
        if not is_ours(name) and (ratio > 1 if table["better"] == "more" else ratio < 1)
    ]
    if ahead:
        lines += ["", f"Ahead of Quoth: {'; '.join(ahead)}."]
    return "\n".join(lines)


def panel(axes, table):
    names, values = list(table["samples"]), list(map(median, table["samples"].values()))
    bars = axes.barh(names, values, 0.7, color=[OURS if is_ours(n) else THEIRS for n in names])
    axes.bar_label(bars, list(map(number, values)), padding=3)
    axes.set_title(table["title"], loc="left", weight="bold", size=10, pad=17)
    axes.annotate(
        f"{table['unit']}; {table['better']} is better",
        xy=(0, 1),
        xycoords="axes fraction",
        xytext=(0, 4),
        textcoords="offset points",
        color="#555555",
    )
    axes.set(xticks=[], xlim=(0, 1.22 * max(values)), ylim=(max(len(names), 5) - 0.5, -0.5))
    axes.spines["left"].set_bounds(-0.5, len(names) - 0.5)
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def plot(tables, path):
    """A panel of medians for each table, on a scale of its own that starts at zero."""
    from matplotlib.figure import Figure

    tables = [table for table in tables if table["plotted"]]
    rows = math.ceil(len(tables) / COLUMNS)
    figure = Figure((4.7 * COLUMNS, 2.4 * rows), dpi=120, layout="constrained")
    figure.get_layout_engine().set(hspace=0.06, h_pad=0.1, w_pad=0.1)
    for place, table in enumerate(tables, 1):
        panel(figure.add_subplot(rows, COLUMNS, place), table)
    figure.savefig(path, bbox_inches="tight")
