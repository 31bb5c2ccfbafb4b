"""Horizontal bar charts as SVG, two panels to a row."""

from dataclasses import dataclass
from xml.sax.saxutils import escape

PANEL_WIDTH = 420
PANEL_HEIGHT = 225
LABEL_WIDTH = 115
BAR_WIDTH = 225
ROW_HEIGHT = 22


@dataclass(frozen=True)
class Bar:
    """One driver's time. If it was stopped, the time is a lower bound."""

    label: str
    seconds: float
    was_stopped: bool


def _panel(title, bars, highlighted):
    longest = max(bar.seconds for bar in bars)
    yield f'<text x="12" y="24" font-weight="bold">{escape(title)}</text>'
    for row, bar in enumerate(sorted(bars, key=lambda bar: bar.seconds)):
        top = 36 + row * ROW_HEIGHT
        width = max(BAR_WIDTH * bar.seconds / longest, 1)
        colour = "#1f6feb" if bar.label in highlighted else "#afb8c1"
        weight = "bold" if bar.label in highlighted else "normal"
        figure = f"over {bar.seconds:.0f} s" if bar.was_stopped else f"{bar.seconds:.1f} s"
        style = f'text-anchor="end" font-weight="{weight}"'
        yield f'<text x="{LABEL_WIDTH - 6}" y="{top + 13}" {style}>{escape(bar.label)}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.1f}" height="16" rx="2" fill="{colour}"/>'
        yield f'<text x="{LABEL_WIDTH + width + 6:.1f}" y="{top + 13}">{figure}</text>'


def bar_chart(panels, *, highlighted):
    """The text of an SVG file. `panels` maps each title to its bars, and `highlighted` lists labels."""
    size = f'width="{2 * PANEL_WIDTH}" height="{(len(panels) + 1) // 2 * PANEL_HEIGHT}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="#1f2328">',
        f'<rect {size} fill="#fff"/>',
    ]
    for index, (title, bars) in enumerate(panels.items()):
        lines.append(f'<g transform="translate({index % 2 * PANEL_WIDTH} {index // 2 * PANEL_HEIGHT})">')
        lines += [*_panel(title, bars, highlighted), "</g>"]
    return "\n".join([*lines, "</svg>\n"])
