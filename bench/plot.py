"""Draws the results of the `density` suite as an SVG: time against density, for each block size."""

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

Curves = dict[str, list[tuple[float, float]]]
"""For each contender, points of (density in percent, microseconds)."""

# kops, the sparse peer and the dense peer. They differ in more than colour.
LINES: list[dict[str, Any]] = [
    {"color": "#0072b2", "marker": "o", "linewidth": 2},
    {"color": "#d55e00", "marker": "s"},
    {"color": "#555555", "linestyle": "--"},
]
STYLE: dict[str, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "lines.markersize": 4,
    "svg.fonttype": "none",  # Text stays text, which keeps the file small.
    "svg.hashsalt": "kops",  # Else the ids are random.
}


def read_curves(results: Any) -> dict[int, Curves]:
    """The curves for each block size. Raises ValueError unless every result is there and right."""
    if not isinstance(results, dict) or "density" not in results.get("suites", {}):
        raise ValueError("it has no density suite; run `python -m bench density --json FILE`")
    curves: dict[int, Curves] = defaultdict(lambda: defaultdict(list))
    for case in results["suites"]["density"]["cases"]:
        times: dict[str, list[float]] = defaultdict(list)
        for outcome in (case["kops"], *case["peers"]):
            if outcome["failure"]:
                raise ValueError(f"{outcome['name']} failed at {case['name']}")
            is_flex = outcome["name"].startswith("Flex")
            label = "FlexAttention, better tile" if is_flex else outcome["name"]
            times[label].append(outcome["seconds"])
        for label, seconds in times.items():
            curves[case["block"]][label].append((100 * case["density"], 1e6 * min(seconds)))
    return curves


def draw(curves: dict[int, Curves]) -> Figure:
    figure = Figure(figsize=(7.5, 3.2), layout="constrained")
    (panels,) = figure.subplots(1, len(curves), sharex=True, sharey=True, squeeze=False)
    for panel, (block, contenders) in zip(panels, curves.items(), strict=True):
        for (label, points), line in zip(contenders.items(), LINES, strict=True):
            panel.loglog(*zip(*points, strict=True), label=label, **line)
        panel.set(title=f"Block {block}", xlabel="Density, %")
        panel.grid(color="#e5e5e5")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    panels[0].set_ylabel("Forward time, µs")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    return figure


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m bench.plot", description=__doc__)
    parser.add_argument("results", type=Path, help="what `python -m bench --json` wrote")
    parser.add_argument("picture", type=Path, help="the SVG file to write")
    return parser


def main() -> None:
    parser = make_parser()
    arguments = parser.parse_args()
    if arguments.picture.suffix != ".svg":
        parser.error(f"{arguments.picture}: expected a name that ends in .svg")
    if not arguments.picture.parent.is_dir():
        parser.error(f"there is no directory {arguments.picture.parent}")
    try:
        curves = read_curves(json.loads(arguments.results.read_text()))
    except (OSError, ValueError) as error:
        parser.error(f"{arguments.results}: {error}")

    with matplotlib.rc_context(STYLE):
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        draw(curves).savefig(arguments.picture, metadata=no_metadata)


if __name__ == "__main__":
    main()
