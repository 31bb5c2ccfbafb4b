"""Prometheus metrics. They are read from the database, so they count every worker's runs and survive a restart."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from sqlalchemy import Connection

from evald.clock import utc_now
from evald.config.project import Project
from evald.store import daemon_state, listings, totals
from evald.web.context import AppContextDep
from evald.web.formatting import cases_by_status

router = APIRouter(tags=["health"])
PLACE = ("suite", "environment")
Samples = Mapping[tuple[str, ...], float]


@dataclass(frozen=True, slots=True)
class _Snapshot:
    metrics: Sequence[Metric]

    def collect(self) -> Sequence[Metric]:
        return self.metrics


def _family(name: str, about: str, labels: Sequence[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"evald_{name}", about, labels=labels)
    for values, number in samples.items():
        family.add_metric(values, number)
    return family


def _sums(found: Sequence[totals.Total], places: Sequence[tuple[str, str]]) -> Iterator[Metric]:
    # A series that starts at 0 lets increase() see its first run.
    runs = {(*place, status): 0 for place in places for status in ("pass", "fail", "cancelled")}
    by_place = defaultdict(list)
    for total in found:
        runs[total.suite, total.environment, total.status] = total.runs
        by_place[total.suite, total.environment].append(total)
    yield _family("runs_total", "Runs that have ended.", (*PLACE, "status"), dict(runs.items()))
    durations = SummaryMetricFamily("evald_run_duration_seconds", "From the start of a run to its end.", labels=PLACE)
    tokens: dict[tuple[str, ...], float] = {}
    for place, sums in by_place.items():
        durations.add_metric(place, sum(each.runs for each in sums), sum(each.seconds for each in sums))
        tokens[*place, "input"] = sum(each.input_tokens for each in sums)
        tokens[*place, "output"] = sum(each.output_tokens for each in sums)
    yield durations
    yield _family("tokens_total", "Tokens that targets reported.", (*PLACE, "direction"), tokens)


def _last_runs(last: Mapping[tuple[str, str], totals.Total]) -> Iterator[Metric]:
    counts: Samples = {
        (*place, status): count
        for place, total in last.items()
        for status, count in cases_by_status(total.last_summary).items()
    }
    yield _family("cases", "Cases of the last finished run.", (*PLACE, "status"), counts)
    ends: Samples = {place: total.last_ended_at.timestamp() for place, total in last.items()}
    yield _family("last_run_finished_timestamp_seconds", "When the last finished run ended.", PLACE, ends)
    lengths: Samples = {place: total.last_seconds for place, total in last.items()}
    yield _family("last_run_duration_seconds", "How long the last finished run took.", PLACE, lengths)


def _outbox(backlogs: Sequence[totals.Backlog], channels: Sequence[str], now: datetime) -> Iterator[Metric]:
    none: dict[tuple[str, ...], float] = {(channel,): 0 for channel in channels}
    pending, age, given_up = dict(none), dict(none), dict(none)
    for backlog in backlogs:
        if backlog.state == "pending":
            pending[backlog.channel,], age[backlog.channel,] = backlog.size, (now - backlog.oldest).total_seconds()
        else:
            given_up[backlog.channel,] = backlog.size
    yield _family("outbox_pending", "Alerts that a channel has not taken yet.", ["channel"], pending)
    yield _family("outbox_oldest_age_seconds", "The age of the oldest pending alert, or 0.", ["channel"], age)
    yield _family("outbox_given_up", "Stored alerts that were never delivered.", ["channel"], given_up)


def _collect(connection: Connection, project: Project, now: datetime) -> Iterator[Metric]:
    found, places = totals.totals(connection), [(suite.name, suite.environment) for suite in project.suites.values()]
    yield from _sums(found, places)
    # A suite that has left the config would look overdue for ever.
    last = totals.last_finished(found)
    yield from _last_runs({place: last[place] for place in places if place in last})
    incidents = dict.fromkeys(places, 0) | totals.open_incident_counts(connection)
    yield _family("open_incidents", "Incidents that are open.", PLACE, dict(incidents.items()))
    unended = listings.count_unended(connection)
    yield _family("queue_depth", "Runs that wait for a worker.", (), {(): unended.get("queued", 0)})
    yield _family("running_runs", "Runs that are under way.", (), {(): unended.get("running", 0)})
    yield from _outbox(totals.backlogs(connection), [channel.name for channel in project.channels], now)
    rejected = daemon_state.rejected_config(connection) is not None
    yield _family("config_rejected", "1 while the config on disk is not the one in force.", (), {(): rejected})


# As the route's class, PlainTextResponse would make the schema call its refusals plain text too.
@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(service: AppContextDep) -> PlainTextResponse:
    """In Prometheus's text format."""
    with service.database.reading() as connection:
        snapshot = _Snapshot(list(_collect(connection, service.project(), utc_now())))
    return PlainTextResponse(generate_latest(snapshot), media_type="text/plain; version=0.0.4")
