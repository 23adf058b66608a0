"""Horizontal bar charts as SVG."""

from __future__ import annotations

from html import escape

# For each panel's title, each group's label and each bar's name: the value.
Panels = dict[str, dict[str, dict[str, float]]]

LIMIT = "limit"  # The bar that is drawn as an outline.
COLOURS = ["#1f5fbf", "#e08a1e", "#8a8f98", "#3f9b6b"]
LABEL_WIDTH = 110
PANEL_WIDTH = 340
BAR = 15


def number(value: float) -> str:
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f}"


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def draw(panels: Panels) -> str:
    """Each group has a scale of its own, on which its longest bar fills the panel."""
    names = list(
        dict.fromkeys(n for p in panels.values() for g in p.values() for n in g if n != LIMIT)
    )
    styles = {name: f'fill="{COLOURS[i % len(COLOURS)]}"' for i, name in enumerate(names)}
    styles[LIMIT] = 'fill="none" stroke="#555" stroke-dasharray="3 2"'

    def bar(x: float, y: float, length: float, name: str) -> str:
        return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR - 3}" {styles[name]}/>'

    parts = []
    for i, name in enumerate(styles):
        x = LABEL_WIDTH + 150 * i
        parts += [
            bar(x, 10, 18, name),
            text(x + 24, 20, "the machine's limit" if name == LIMIT else name),
        ]
    y = 0
    for column, (title, groups) in enumerate(panels.items()):
        x, y = LABEL_WIDTH + column * PANEL_WIDTH, 60
        parts.append(text(x, y - 10, title, 'font-weight="bold"'))
        for label, bars in groups.items():
            if column == 0:
                parts.append(text(8, y + 10, label))
            for name, value in bars.items():
                length = value / max(bars.values()) * (PANEL_WIDTH - 60)
                parts += [bar(x, y, length, name), text(x + length + 5, y + 10, number(value))]
                y += BAR
            y += BAR
    size = f'width="{LABEL_WIDTH + len(panels) * PANEL_WIDTH}" height="{y}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 12px sans-serif">',
            f'<rect {size} fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
