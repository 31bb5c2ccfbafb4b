"""The geometry of small line charts, which a template draws as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evald.records.runs import Run
from evald.records.summaries import Summary
from evald.web.formatting import amount, duration, percent

WIDTH = 300
HEIGHT = 60


@dataclass(frozen=True, slots=True)
class Chart:
    """One measure over a suite's runs, ready to draw."""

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
    measured = [measure(run.summary) for run in runs if run.summary]
    values = [value for value in measured if value is not None]
    if not values:
        return None
    top = top or max(values) or 1
    # One value is drawn as a level line.
    drawn = values * 2 if len(values) == 1 else values
    step = WIDTH / (len(drawn) - 1)
    points = " ".join(f"{index * step:.1f},{HEIGHT * (1 - value / top):.1f}" for index, value in enumerate(drawn))
    return Chart(title, words(values[-1]), words(top), len(values), points)


def _pass_rate(summary: Summary) -> float | None:
    return summary.passed / summary.total if summary.total else None


def pass_rate_chart(oldest_first: Sequence[Run]) -> Chart | None:
    """The share of cases that passed in each run, or None if no run has any."""
    return _chart("Cases passed", oldest_first, _pass_rate, percent, top=1)


def _tokens_per_case(summary: Summary) -> float | None:
    tokens = summary.input_tokens + summary.output_tokens
    return tokens / summary.total if tokens else None


def suite_charts(oldest_first: Sequence[Run]) -> list[Chart]:
    """The charts of a suite's page, as far as its runs have the figures."""
    charts = (
        pass_rate_chart(oldest_first),
        _chart("Median latency", oldest_first, lambda summary: summary.latency_median_seconds, duration),
        _chart("Tokens per case", oldest_first, _tokens_per_case, amount),
    )
    return [chart for chart in charts if chart]
