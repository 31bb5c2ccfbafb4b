"""evald beside promptfoo, Inspect, pydantic-evals, Agno and a bare client. `make bench` sets up and runs this."""

import argparse
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.chart import Bar, bar_chart
from benchmarks.peers.measure import Workload, measure

WORKLOADS = {
    "W3": Workload(cases=1),
    "W1": Workload(cases=1000),
    "W2": Workload(cases=1000, latency=0.2, has_judge=True),
    "W4": Workload(cases=10_000),
}
TITLES = {"W3": "1 case", "W1": "1,000 cases", "W2": "1,000 cases, a judge, 200 ms replies", "W4": "10,000 cases"}
OURS = ["evald", "evald-http"]
PEERS = ["pydantic-evals", "agno-cases", "agno-rollouts", "promptfoo", "inspect"]
BARE = ["floor", "bare openai"]
# Agno's case runner is sequential, so with latency it would only measure the waiting.
NOT_WITH_A_JUDGE = ["agno-cases", "evald-http"]
# A peer that takes this many times as long as the fastest one is timed only once.
FAR_BEHIND = 1.5


@dataclass(frozen=True)
class Figure:
    """A row of the manual: what was measured, and its value with its unit."""

    measure: str
    value: str


def print_figures(figures):
    """Print the figures as a Markdown table."""
    print("\n| Measure | Figure |\n|---|--:|")
    for figure in figures:
        print(f"| {figure.measure} | {figure.value} |", flush=True)


def check(folder, cap, drivers):
    """Exit unless each driver fails on wrong replies. One that passes them isn't doing the work."""
    workload = Workload(cases=3, has_judge=True)
    for driver in drivers:
        results = [measure(folder, cap, driver, workload, fault).result for fault in (None, "tool", "judge")]
        if results != ["ok", "failed", "failed"]:
            sys.exit(f"{driver} on good replies, wrong arguments and a failing judge: {results}")


def _is_far_behind(peer, timings):
    first = timings[peer][0]
    fastest = min(timings[other][0].seconds for other in PEERS if other in timings)
    return first.was_stopped or first.seconds > FAR_BEHIND * fastest


def _median_timing(timings):
    ordered = sorted(timings, key=lambda timing: timing.seconds)
    return ordered[(len(ordered) - 1) // 2]


def run_workload(folder, cap, name, repeat, drivers):
    """The median timing of each driver. They take turns, so that a slow minute affects all of them."""
    workload = WORKLOADS[name]
    if workload.has_judge:
        drivers = [driver for driver in drivers if driver not in NOT_WITH_A_JUDGE]
    timings = {driver: [] for driver in drivers}
    for turn in range(repeat):
        for driver in drivers:
            if turn > 0 and driver in PEERS and _is_far_behind(driver, timings):
                continue
            timing = measure(folder, cap, driver, workload)
            # A peer that was stopped only makes evald's lead a lower bound. Any other driver must finish.
            is_stopped_peer = driver in PEERS and timing.was_stopped
            if timing.result != "ok" and not is_stopped_peer:
                sys.exit(f"{driver} on {name}: {timing.result}")
            timings[driver].append(timing)
    return {driver: _median_timing(timings[driver]) for driver in drivers}


def seconds_for_help(folder):
    """The median time of `evald --help`."""
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        subprocess.run([folder / "evald/bin/evald", "--help"], check=True, stdout=subprocess.DEVNULL)
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def _timing_cell(timing):
    if timing is None:
        return "-"
    if timing.was_stopped:
        return f"over {timing.seconds:.0f}"
    return f"{timing.seconds:.2f} ({timing.peak_mb:.0f})"


def _lead_cell(timings, driver):
    if driver not in timings:
        return "-"
    fastest = min((timings[peer] for peer in PEERS if peer in timings), key=lambda timing: timing.seconds)
    lead = fastest.seconds / timings[driver].seconds
    return f"over {lead:.2f}" if fastest.was_stopped else f"{lead:.2f}"


def _print_table(title, workloads, rows):
    headings = [f"{name}: {TITLES[name]}" for name in workloads]
    print(f"\n| {title} | {' | '.join(headings)} |")
    print("|---|" + "--:|" * len(headings))
    for label, cells in rows.items():
        print(f"| {label} | {' | '.join(cells)} |")


def print_results(results, drivers):
    """Print each driver's time and memory, and then evald's lead over the fastest peer."""
    times = {driver: [_timing_cell(timings.get(driver)) for timings in results.values()] for driver in drivers}
    _print_table("Seconds (peak MB)", results, times)
    leads = {driver: [_lead_cell(timings, driver) for timings in results.values()] for driver in OURS}
    _print_table("Times as fast as the fastest peer", results, leads)


def write_chart(file, results):
    """Write an SVG chart with a panel for each workload."""
    panels = {}
    for name, timings in results.items():
        shown = {driver: timing for driver, timing in timings.items() if driver != "bare openai"}
        panels[TITLES[name]] = [Bar(driver, timing.seconds, timing.was_stopped) for driver, timing in shown.items()]
    file.write_text(bar_chart(panels, highlighted=OURS), encoding="utf-8")


def main():
    """Check the drivers, or time them and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda path: Path(path).resolve(), help="what was given to peers/setup.sh")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--without", nargs="+", choices=["bare openai", *PEERS[1:]], default=[], help="to save time")
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--cap", type=float, default=40, help="seconds before a driver is stopped")
    parser.add_argument("--check", action="store_true", help="only check that each driver fails on wrong replies")
    parser.add_argument("--chart", type=Path, help="write an SVG chart here")
    args = parser.parse_args()
    if "W3" in args.workloads and set(args.without) & set(PEERS):
        parser.error("W3 needs every peer, since any of them may be the fastest on one case")
    drivers = [driver for driver in BARE + OURS + PEERS if driver not in args.without]
    if args.check:
        check(args.folder, args.cap, drivers)
        return
    results = {name: run_workload(args.folder, args.cap, name, args.repeat, drivers) for name in args.workloads}
    print_results(results, drivers)
    print_figures([Figure("`evald --help`", f"{seconds_for_help(args.folder):.2f} s")])
    if args.chart:
        write_chart(args.chart, results)


if __name__ == "__main__":
    main()
