"""The geometry of small line charts, which a template draws as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from evald.records.runs import Run
from evald.web.formatting import amount, duration, percent

WIDTH, HEIGHT = 300, 60
Summary = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Chart:
    title: str
    latest: str
    # The value at the top edge. The bottom edge is 0.
    top: str
    runs: int
    points: str


def _chart(
    title: str,
    runs: Sequence[Run],
    measure: Callable[[Summary], float | None],
    words: Callable[[float], str],
    top: float | None = None,
) -> Chart | None:
    values = [value for run in runs if run.summary and (value := measure(run.summary)) is not None]
    if not values:
        return None
    top, drawn = top or max(values) or 1, values * 2 if len(values) == 1 else values
    step = WIDTH / (len(drawn) - 1)
    points = " ".join(f"{index * step:.1f},{HEIGHT * (1 - value / top):.1f}" for index, value in enumerate(drawn))
    return Chart(title, words(values[-1]), words(top), len(values), points)


def pass_rate_chart(oldest_first: Sequence[Run]) -> Chart | None:
    return _chart("Cases passed", oldest_first, lambda s: s["passed"] / s["total"] if s["total"] else None, percent, 1)


def _tokens_per_case(summary: Summary) -> float | None:
    tokens: int = summary["input_tokens"] + summary["output_tokens"]
    return tokens / summary["total"] if tokens else None


def suite_charts(oldest_first: Sequence[Run]) -> list[Chart]:
    charts = (
        pass_rate_chart(oldest_first),
        _chart("Median latency", oldest_first, lambda summary: summary["latency_median_seconds"], duration),
        _chart("Tokens per case", oldest_first, _tokens_per_case, amount),
    )
    return [chart for chart in charts if chart]
