"""Charts as SVG. Across, positions are percentages, so a chart fits any width and its text stays
one size. Colours are the page's own, with fallbacks for a chart that is shown alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from seatrial.core.cost import dollars
from seatrial.core.outcome import Comparison
from seatrial.core.run import Run
from seatrial.core.util.text import excerpt
from seatrial.reports.format import percent, points
from seatrial.reports.html.page import tag, tone

INK, MUTED, LINE = "var(--ink,#171b24)", "var(--muted,#5b6474)", "var(--line,#e1e4ea)"
ACCENT, DANGER = "var(--accent,#2257c9)", "var(--bad-wash,#fdeaea)"
COLOURS = {
    "good": "var(--good,#12733f)",
    "bad": "var(--bad,#b9262c)",
    "unsure": "var(--unsure,#8a5700)",
}
ROW = 52


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float = 0.0
    end: float = 100.0

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + share * (self.end - self.start), 2)

    def across(self, value: float) -> str:
        return f"{self(value)}%"

    def ticks(self, most: int = 6) -> list[float]:
        """Round values: multiples of 1, 2 or 5 times a power of ten."""
        if self.high <= self.low:
            return [self.low]
        rough = (self.high - self.low) / most
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [round(index * step, 12) for index in range(first, last + 1)]


def chart(description: str, height: int, *shapes: Any, width: int | str = "100%") -> Markup:
    sizes = {"width": width, "height": height, "font_size": 12, "font_family": "sans-serif"}
    names = {"role": "img", "aria_label": description, "xmlns": "http://www.w3.org/2000/svg"}
    return tag("svg", shapes, **sizes, **names)


def stroke(
    x1: Any, y1: float, x2: Any, y2: float, colour: str, width: float = 1, **more: Any
) -> Markup:
    style = f"stroke:{colour};stroke-width:{width}"
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, style=style, **more)


def dot(x: Any, y: float, colour: str, title: str = "", radius: float = 5) -> Markup:
    hint = tag("title", title) if title else None
    return tag("circle", hint, cx=x, cy=y, r=radius, style=f"fill:{colour}")


def label(
    x: Any, y: float, text: str, anchor: str = "middle", colour: str = MUTED, **more: Any
) -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor, style=f"fill:{colour}", **more)


def whisker(
    scale: Scale, y: float, value: float, ends: Sequence[float], colour: str
) -> list[Markup]:
    low, high = map(scale.across, ends)
    bar = stroke(low, y, high, y, colour, 3, stroke_linecap="round")
    return [bar, dot(scale.across(value), y, colour)]


def strip(
    scale: Scale, value: float, ends: Sequence[float], colour: str, description: str
) -> Markup:
    """One interval, small enough for a table's cell."""
    zero = stroke(scale.across(0), 0, scale.across(0), 18, MUTED) if scale.low < 0 else None
    track = stroke(f"{scale.start}%", 9, f"{scale.end}%", 9, LINE, 3)
    return chart(description, 18, track, zero, whisker(scale, 9, value, ends, colour))


def interval_chart(comparisons: Sequence[Comparison], width: int | str = "100%") -> Markup | None:
    """Each difference and its interval, against the margin."""
    rows = [
        (c, c.difference, c.interval)
        for c in comparisons
        if c.difference is not None and c.interval
    ]
    if not rows:
        return None
    bars, margin = [_bar(comparison) for comparison, *_ in rows], max(c.margin for c, *_ in rows)
    marks = [-margin * 1.6, margin * 0.6, *(end for *_, ends in rows for end in ends)]
    scale, bottom = Scale(min(marks), max(marks), 15, 85), 26 + ROW * len(rows)
    zero = scale.across(0)
    shapes: list[Any] = [tag("rect", width="100%", height="100%", style="fill:var(--card,#fff)")]
    for index, bar in enumerate(bars):
        if bar is not None:
            edge, top = scale.across(bar), 20 + ROW * index
            end = bottom if index == len(bars) - 1 else top + ROW
            shapes.append(tag("rect", y=top, width=edge, height=end - top, style=f"fill:{DANGER}"))
            shapes.append(stroke(edge, top, edge, end, COLOURS["bad"], stroke_dasharray="4 3"))
    if bars[0] is not None:
        word = f"margin {bars[0] * 100:.3g}" if bars[0] else "must be better"
        shapes.append(label(scale.across(bars[0]), 13, word, "end", COLOURS["bad"], dx=-3))
    shapes += [
        stroke(zero, 20, zero, bottom, MUTED),
        label(zero, 13, "no change", "start"),
        stroke(0, bottom, "100%", bottom, LINE),
        [
            label(scale.across(t), bottom + 16, f"{t * 100:+g}" if t else "0")
            for t in scale.ticks(8)
        ],
        label("50%", bottom + 34, "points against the baseline"),
    ]
    for index, (comparison, difference, (low, high)) in enumerate(rows):
        y, colour = 58 + ROW * index, COLOURS[tone(comparison.verdict)]
        metric = "" if comparison.metric == "pass" else f", {comparison.metric}"
        metric += f", {comparison.slice}" if comparison.slice else ""
        name = f"{excerpt(comparison.candidate + metric, 44)} {points(difference)}"
        anchor = ("start", "middle", "end")[(scale(difference) > 30) + (scale(difference) > 70)]
        shapes += [
            whisker(scale, y, difference, (low, high), colour),
            label(scale.across(difference), y - 13, name, anchor, INK, font_weight=700),
            label(scale.across(low), y + 4, points(low), "end", colour, dx=-8),
            label(scale.across(high), y + 4, points(high), "start", colour, dx=8),
        ]
    description = " ".join(comparison.reason for comparison, *_ in rows)
    return chart(description, bottom + 42, shapes, width=width)


def _bar(comparison: Comparison) -> float | None:
    """What the whole interval must be above, if the interval decides at all."""
    return {"no_worse": -comparison.margin, "better": 0.0}.get(comparison.goal)


def cost_chart(runs: Sequence[Run], names: dict[str, str]) -> Markup | None:
    """Pass rate against the cost of 1,000 answers, for the runs whose cost is known."""
    marks = [
        (names[run.id], each * 1000, rate, run.interval)
        for run in runs
        if (each := run.cost_per_answer_usd) is not None
        and (rate := run.metrics.get("pass")) is not None
        and run.interval
    ]
    if not any(cost for _, cost, *_ in marks):
        return None
    across = Scale(0, max(cost for _, cost, *_ in marks) * 1.1, 14, 96)
    ends = [end for *_, interval in marks for end in interval]
    up = Scale(max(min(ends) - 0.03, 0), min(max(ends) + 0.03, 1), 190, 12)
    shapes: list[Any] = [label("55%", 228, "cost of 1,000 answers")]
    for tick in up.ticks(5):
        shapes += [stroke("12%", up(tick), "100%", up(tick), LINE)]
        shapes += [label("10%", up(tick) + 4, f"{tick * 100:g}%", "end")]
    shapes += [label(across.across(tick), 208, dollars(tick)) for tick in across.ticks(4)]
    for name, cost, rate, (low, high) in marks:
        x, side = across.across(cost), -1 if across(cost) > 55 else 1
        anchor = "start" if side > 0 else "end"
        shapes += [
            stroke(x, up(low), x, up(high), ACCENT, 1.5),
            dot(x, up(rate), ACCENT, f"{name}: {percent(rate)}, {dollars(cost)}"),
            label(x, up(rate) + 4, excerpt(name, 28), anchor, INK, dx=side * 10),
        ]
    return chart("Pass rate against cost", 234, shapes)
