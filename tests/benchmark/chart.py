"""Keeps the benchmark's headline rates in docs/assets/speed.json, and draws speed.svg from them.

`benchmark.py --chart` calls `record`. Run this file to draw the chart again without measuring.
"""

import json
import os
import re
import subprocess
from html import escape
from pathlib import Path

FIGURES = Path(__file__).parents[2] / "docs/assets/speed.json"
CHART = FIGURES.with_suffix(".svg")
TITLE = "Images per second, for trainers that only take batches"
PANELS = {
    "first_epoch": "One trainer, first epoch",
    "later_epochs": "One trainer, later epochs",
    "eight_trainers": "Eight trainers together, first epoch",
}
NAMES = {"feedline": "Feedline", "dali": "DALI", "dataloader": "DataLoader"}
# The layout, in pixels.
MARGIN = 16
PANEL_WIDTH = 270
NAME_WIDTH = 80
LONGEST_BAR = 120
ROW_HEIGHT = 24
FIRST_ROW = 64


def record(panel, rates, options):
    """Replaces one panel's rates, which are keyed by loader, and draws the chart again."""
    figures = json.loads(FIGURES.read_text())
    figures[panel] = {
        "setup": describe_setup(options),
        "images_per_second": {name: round(rate) for name, rate in rates.items()},
    }
    FIGURES.write_text(json.dumps(figures, indent=2) + "\n")
    CHART.write_text(draw(figures))


def describe_setup(options):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = model[1] if model else os.uname().machine
    return (
        f"batch {options.batch_size}, {len(os.sched_getaffinity(0))} cores of {processor}, "
        f"DALI {version(options.dali, 'nvidia.dali')}, PyTorch {version(options.torch, 'torch')}"
    )


def version(python, module):
    source = f"import {module}; print({module}.__version__)"
    return subprocess.check_output([python, "-c", source], text=True).strip()


def text(x, y, content, style=""):
    return f'<text x="{x}" y="{y}" style="{style}">{escape(content)}</text>'


def draw_panel(left, title, rates, full_scale):
    yield text(left, FIRST_ROW - 10, title, "font-weight:bold")
    for row, (name, rate) in enumerate(rates.items()):
        x, y = left + NAME_WIDTH, FIRST_ROW + row * ROW_HEIGHT
        width = round(LONGEST_BAR * rate / full_scale)
        color = "#00796b" if name == "feedline" else "#9aa5ad"
        yield text(left, y + 13, NAMES[name])
        yield f'<rect x="{x}" y="{y}" width="{width}" height="17" fill="{color}"/>'
        yield text(x + width + 5, y + 13, f"{rate:,}")


def draw(figures):
    """Returns the chart as SVG. It has a background of its own, so that dark pages can show it."""
    rates = {panel: figures[panel]["images_per_second"] for panel in PANELS}
    parts = [text(MARGIN, 27, TITLE, "font-size:15px;font-weight:bold")]
    # The two panels of one trainer have one scale, so that their bars can be compared.
    one_trainer = max(*rates["first_epoch"].values(), *rates["later_epochs"].values())
    for column, (panel, title) in enumerate(PANELS.items()):
        full_scale = max(one_trainer, *rates[panel].values())
        parts += draw_panel(MARGIN + column * PANEL_WIDTH, title, rates[panel], full_scale)

    setups = dict.fromkeys(figures[panel]["setup"] for panel in PANELS)
    notes = [f"ResNet-50 training pipeline on the CPU, {setup}." for setup in setups]
    y = FIRST_ROW + len(NAMES) * ROW_HEIGHT
    for note in [*notes, "The right panel has a scale of its own."]:
        y += 15
        parts.append(text(MARGIN, y, note, "font-size:11px;fill:#57606a"))

    width, height = 2 * MARGIN + len(PANELS) * PANEL_WIDTH, y + 12
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#1f2328">',
        f"<title>{TITLE}</title>",
        '<rect width="100%" height="100%" rx="6" fill="#f6f8fa"/>',
        *parts,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    CHART.write_text(draw(json.loads(FIGURES.read_text())))
