"""Draws the results that `python -m benchmarks --json FILE` saved."""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

from matplotlib import pyplot

from benchmarks.harness import LIMIT

TITLES = {
    "cifar": "cifar: crop, flip, normalise",
    "mnist": "mnist: shuffle, normalise",
    "records": "records: raw 64×64 from a TFRecord",
    "photos": "photos: JPEG to a random 224×224 crop",
}
LEFT_OUT = {"imfeed to NumPy", "imfeed, cached"}  # the one repeats a bar, and the other does not decode
OURS, THEIRS, INK = "#1f6fd0", "#b4bac2", "#30343a"


def draw(axes: Any, title: str, turns: dict[str, list[float]]) -> None:
    medians = {name: statistics.median(each) for name, each in turns.items() if name not in LEFT_OUT}
    names = sorted(medians, key=lambda name: (name != LIMIT, -medians[name]))
    for place, name in enumerate(names):
        ours, rate = name.startswith("imfeed"), medians[name]
        style = (
            {"fill": False, "edgecolor": INK, "linewidth": 0.7}
            if name == LIMIT
            else {"color": OURS if ours else THEIRS}
        )
        bar = axes.barh(place, rate, 0.7, **style)
        axes.bar_label(bar, [f"{float(f'{rate:.3g}'):,.0f}"], padding=4, color=INK, weight="bold" if ours else "normal")
    bare_work = "decoding" if title.startswith("photos") else "casting"
    axes.set_yticks(range(len(names)), [f"limit: {bare_work} alone" if name == LIMIT else name for name in names])
    axes.set(xticks=[], xlim=(0, 1.14 * max(medians.values())), ylim=(len(names) - 0.5, -0.6))
    axes.set_title(title, loc="left", weight="bold", size=10, color=INK)
    axes.tick_params(length=0, labelcolor=INK)
    axes.spines[:].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, help="an .svg or .png file")
    arguments = parser.parse_args()
    saved = json.loads(arguments.results.read_text())
    races = {TITLES[name]: saved[name]["races"][0] for name in TITLES if "races" in saved.get(name, {})}
    if not races:
        parser.error(f"{arguments.results} holds none of {', '.join(TITLES)}")
    pyplot.rcParams.update({"font.size": 9, "svg.hashsalt": "the same file from the same results"})
    rows = [len(turns.keys() - LEFT_OUT) for turns in races.values()]
    size = (8, 0.2 * sum(rows) + 0.45 * len(rows) + 0.3)
    figure, panels = pyplot.subplots(len(rows), figsize=size, height_ratios=rows, layout="constrained", squeeze=False)
    for axes, (title, turns) in zip(panels.flat, races.items(), strict=True):
        draw(axes, title, turns)
    figure.supxlabel("Images per second, the median turn. Each panel has its own scale.", size=9, color=INK)
    figure.savefig(arguments.chart, dpi=150, metadata={"Date": None})


if __name__ == "__main__":
    main()
