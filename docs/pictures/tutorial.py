"""Run the commands of docs/tutorial.md and plot the results: python -m docs.pictures.tutorial"""

import contextlib
import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl
from matplotlib.collections import LineCollection

from clp.report.html.colors import get_cluster_color
from tests.documentation.test_snippets import iterate_code_blocks, iterate_commands, run_command, write_file
from tests.support.paths import REPOSITORY_ROOT

STEPS = {"plain": "No constraints", "linked": "Seeds and links", "final": "Seeds, links, a rule and equal sizes"}
LINK_STYLES = {"must": ("#1a7f37", "solid"), "cannot": ("#c62828", "dashed")}
AXES = ("petal_length", "petal_width")


def run_tutorial() -> None:
    """Write the tutorial's files and run its commands in the current directory."""
    for block in iterate_code_blocks(REPOSITORY_ROOT / "docs/tutorial.md"):
        write_file(block)
        for line, arguments in iterate_commands(block) if block.info_string == "sh" else ():
            run_command(line, arguments)


def draw_step(step: str, title: str) -> None:
    """Write the scatter plot of the labels in `step`.csv, with misclassified rows circled."""
    flowers = pl.read_csv("data.csv")
    for name in ("truth.csv", f"{step}.csv"):
        flowers = flowers.join(pl.read_csv(name), on="id", maintain_order="left")
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    if step == "linked":
        point_of_row = {row: (x, y) for row, x, y in flowers.select("id", *AXES).rows()}
        for kind, (color, dashes) in LINK_STYLES.items():
            segments = [
                (point_of_row[a], point_of_row[b])
                for a, b, link, *_ in pl.read_csv("answers.csv").rows()
                if link == kind
            ]
            lines = LineCollection(segments, colors=color, linestyles=dashes, linewidths=0.7, label=f"{kind}-link")
            axes.add_collection(lines)
    for cluster_index, (name, rows) in enumerate(flowers.group_by("cluster", maintain_order=True)):
        axes.scatter(*rows.select(AXES), s=16, color=get_cluster_color(cluster_index), label=str(name[0]))
    misclassified = flowers.filter(pl.col("species") != pl.col("species").mode().first().over("cluster"))
    legend_label = f"with the wrong species: {len(misclassified)}"
    axes.scatter(
        *misclassified.select(AXES), s=70, facecolors="none", edgecolors="black", linewidths=0.7, label=legend_label
    )
    axes.set(title=title, xlabel="petal length (cm)", ylabel="petal width (cm)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(Path(__file__).with_name(f"tutorial_{step}.svg"), metadata={"Date": None})


if __name__ == "__main__":
    plt.rcParams.update({"svg.hashsalt": "clp", "svg.fonttype": "none"})  # deterministic, compact SVG
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        shutil.copytree(REPOSITORY_ROOT / "examples", "examples")
        run_tutorial()
        for step, title in STEPS.items():
            draw_step(step, title)
