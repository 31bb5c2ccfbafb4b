"""What must hold after a run of `benchmarks.faults`."""

import contextlib
from collections import Counter, defaultdict
from itertools import pairwise

from evald.runner.execution import MAX_CRASHES
from evald.store import tables

SLOT_SECONDS = 3
CONCURRENCY = 2
CASES = [f"case-{number}" for number in range(12)]


def _grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _whole_bodies(requests):
    """A process that is killed may have sent half a request."""
    for request in requests:
        with contextlib.suppress(ValueError):
            yield request, request.json


def _slot_problems(runs, schedules):
    """Each slot is either one run's, or counted as missed by the next."""
    for state in schedules:
        own = sorted((run for run in runs if run.suite == state.suite), key=lambda run: run.scheduled_for)
        for earlier, later in pairwise(own):
            between = (later.scheduled_for - earlier.scheduled_for).total_seconds() / SLOT_SECONDS - 1
            if between != later.missed_slots:
                yield f"{later.id}: {between:g} slots since the run before it, and {later.missed_slots} recorded"
        if (state.settled_until - own[-1].scheduled_for).total_seconds() != state.skipped_slots * SLOT_SECONDS:
            yield f"{state.suite}: the slots after its last run aren't accounted for"


def _was_rightly_given_up(run):
    """The faults aim at busy workers, so a run can really lose its worker more often than evald allows."""
    starts = run.claim // 2 + 1
    return run.error.startswith("its worker") and MAX_CRASHES < run.crash_count <= starts


def _case_problems(runs, results, trials, asked):
    results_of = _grouped(results, lambda row: row.run)
    trials_of = _grouped(trials, lambda row: (row.run, row.position))
    for run in runs:
        if run.state != "finished" or sorted(row.name for row in results_of[run.seq]) != sorted(CASES):
            yield f"{run.id} is {run.state}, with {len(results_of[run.seq])} results"
        if run.error and not _was_rightly_given_up(run):
            yield f"{run.id}: {run.error}"
        for result in results_of[run.seq]:
            stored = trials_of[run.seq, result.position]
            if len(stored) != result.trials or len(stored) > 1:
                yield f"{run.id} {result.name}: {len(stored)} trials stored, and {result.trials} counted"
            if result.status in ("pass", "fail"):
                if [asked.get(trial.session_id) for trial in stored] != [result.name]:
                    yield f"{run.id} {result.name}: graded, but the target was never asked"
            elif result.error_source != "target" and not run.error:
                yield f"{run.id} {result.name}: lost ({result.reason})"


def _alert_problems(deliveries, received):
    """`received` has each message once, in the order of first arrival."""
    for row in deliveries:
        if row.state != "sent" or row.id not in received:
            yield f"{row.type} {row.id} is {row.state}, and {'arrived' if row.id in received else 'never arrived'}"
    for stray in received.keys() - {row.id for row in deliveries}:
        yield f"{stray} arrived, but isn't in the outbox"
    for suite, events in _grouped(received.values(), lambda event: event["data"]["suite"]).items():
        about_the_case = [
            event["type"]
            for event in events
            if event["type"] in ("cases.failed", "cases.recovered", "cases.errored")
            and any(each["name"] == CASES[0] for each in event["data"]["cases"])
        ]
        about_runs = [event["type"] for event in events if event["type"].startswith("run.")]
        if "cases.failed" not in about_the_case or about_the_case[-1] != "cases.recovered":
            yield f"{suite}: its last break and repair weren't both reported"
        for kinds in (about_the_case, about_runs):
            yield from (f"{suite}: {one} twice in a row" for one, other in pairwise(kinds) if one == other)


def audit(connection, target_requests, receiver_requests):
    """Compare the database with what the two servers saw. Returns what was counted, and every problem."""
    runs = connection.execute(tables.runs.select()).all()
    results = connection.execute(tables.results.select()).all()
    trials = connection.execute(tables.trials.select()).all()
    deliveries = connection.execute(tables.outbox.select()).all()
    schedules = connection.execute(tables.schedules.select()).all()
    asked = {body["session_id"]: body["case"] for _, body in _whole_bodies(target_requests)}
    arrivals = [(request.headers["webhook-id"], body) for request, body in _whole_bodies(receiver_requests)]
    problems = [
        *_slot_problems(runs, schedules),
        *_case_problems(runs, results, trials, asked),
        *_alert_problems(deliveries, dict(arrivals)),
    ]
    # Putting a run back and taking it again raise its claim by two.
    resumptions = sum(run.claim // 2 for run in runs)
    repeated = len(asked.keys() - {trial.session_id for trial in trials})
    retries = sum(trial.attempts - 1 for trial in trials)
    if repeated > 2 * CONCURRENCY * resumptions + retries:
        problems.append(f"{repeated} answers were paid for and not stored, in {resumptions} resumptions")
    counts = {
        "runs": len(runs),
        "slots_recorded_as_missed": sum(run.missed_slots for run in runs),
        "resumptions": resumptions,
        "runs_given_up": len([run for run in runs if run.error is not None]),
        "cases": dict(Counter(result.status for result in results)),
        "answers_repeated": repeated,
        "alerts": len(deliveries),
        "alerts_redelivered": len(arrivals) - len(dict(arrivals)),
    }
    return counts, problems
