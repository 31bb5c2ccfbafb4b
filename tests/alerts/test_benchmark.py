import asyncio

from benchmarks.alerts import Agent, evald_nights


def test_the_benchmark_reads_the_alerts_and_calls_of_the_real_runner(tmp_path):
    nights = asyncio.run(evald_nights(tmp_path, Agent([1, 0], "seed"), 2))

    assert [(night.alerted, night.green, night.calls) for night in nights] == [
        ({"case-1"}, False, 7),
        (set(), False, 2),
    ]
