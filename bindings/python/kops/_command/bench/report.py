"""Shows the results as a table, as bars in the terminal, and as a picture."""

import math
from collections.abc import Sequence
from pathlib import Path

from kops._command.bench.measure import Outcome, Results
from kops._command.bench.peers import Side
from kops._command.common import print_table

_BAR_WIDTH = 40
_CAPTION = "Speed, as a share of the fastest"


def print_heading(title: str, sides: Sequence[Side], absent: dict[str, str]) -> None:
    print(title)
    print(", ".join(f"{side.name} {side.version}" for side in sides))
    for name, reason in absent.items():
        print(f"{name} {reason}")
    print(flush=True)


def _speeds(outcomes: dict[str, Outcome]) -> dict[str, float]:
    times = {name: each.seconds for name, each in outcomes.items() if not each.failure}
    return {name: min(times.values()) / seconds for name, seconds in times.items()}


def _speedup(outcomes: dict[str, Outcome]) -> str:
    peers = _speeds(outcomes)
    own = peers.pop("kops", None)
    return f"{own / max(peers.values()):.2f}x" if own and peers else "-"


def _names(results: Results) -> list[str]:
    return list(next(iter(results.values())))


def print_results(results: Results) -> None:
    table = [["microseconds", *_names(results), "speedup over the best peer"]]
    bars, failures = [], []
    for case, outcomes in results.items():
        times = [
            "FAILED" if failure else f"{1e6 * time:.1f}" for time, failure in outcomes.values()
        ]
        table.append([case, *times, _speedup(outcomes)])
        for place, (name, speed) in enumerate(_speeds(outcomes).items()):
            bar = "#" * math.ceil(_BAR_WIDTH * speed)
            bars.append(["" if place else case, name, f"{bar} {speed:.0%}"])
        failures += [f"{name}, {case}: {why}" for name, (_, why) in outcomes.items() if why]

    print_table(table)
    print(f"\n{_CAPTION}")
    print_table(bars)
    if failures:
        print("", *failures, sep="\n")


def draw(results: Results, title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    names = _names(results)
    height = 1.5 + 0.2 * len(results) * (len(names) + 1)
    figure = Figure(figsize=(8, height), layout="constrained")
    panel = figure.subplots()
    thickness = 1 / (len(names) + 1)
    for place, name in enumerate(names):
        speeds = [100 * _speeds(outcomes).get(name, 0) for outcomes in results.values()]
        offset = (place - (len(names) - 1) / 2) * thickness
        bars = panel.barh([row + offset for row in range(len(results))], speeds, thickness)
        panel.bar_label(bars, [f" {name}" if speed else f" {name} failed" for speed in speeds])
    panel.set_yticks(range(len(results)), list(results))
    panel.invert_yaxis()
    panel.set(xlabel=f"{_CAPTION}, %", xlim=(0, 112))
    panel.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, fontsize="medium", wrap=True)
    figure.savefig(path)
