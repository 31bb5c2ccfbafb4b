"""The JSON of events: what receivers get, and what stored rows hold."""

import json

import pytest

from evald.records.events import EVENT_MODELS, Event

TIME = "2026-01-05T05:00:41.120000Z"
SUMMARY = {
    **dict.fromkeys(["errored", "flaky", "skipped", "muted", "input_tokens", "output_tokens"], 0),
    "total": 2,
    "passed": 1,
    "failed": 1,
    "status": "FAIL",
    "latency_median_seconds": 1.0,
    "latency_p95_seconds": None,
}
WITHOUT_A_RUN = {
    **dict.fromkeys(["suite", "environment", "run_id", "last_good_run"]),
    "url": "http://evald.test/",
    "summary": {},
    "cases": [],
    "cases_omitted": 0,
    "changes": [],
    "changes_omitted": 0,
}
OF_A_SUITE = WITHOUT_A_RUN | {"suite": "suite", "environment": "test", "still_open": 1}
CASE = {"name": "a", "status": "fail", "reason": "t was never executed"}
OF_A_RUN = OF_A_SUITE | {
    "run_id": "1f29",
    "trigger": "schedule",
    "summary": SUMMARY,
    "cases": [CASE | {"evidence": None}],
    "changes": [
        {"what": "reason", "before": None, "after": "deploy"},
        {"what": "case", "name": "a", "before": {"max_seconds": 1}, "after": {"max_seconds": 2.0}},
    ],
    "last_good_run": {"id": "b934", "url": "http://evald.test/ui/runs/b934", "finished_at": "2026-01-04T05:00:38Z"},
}
STORED = {
    "cases.failed": OF_A_RUN,
    "cases.errored": OF_A_RUN,
    "cases.recovered": OF_A_RUN | {"summary": SUMMARY | {"pass_hat_k": {"1": 1.0, "2": 0.5}}},
    "model.changed": OF_A_RUN,
    "run.errored": OF_A_RUN | {"reason": "the target is down"},
    "run.recovered": OF_A_RUN,
    "cases.still_failing": OF_A_SUITE | {"cases": [CASE | {"since": TIME}], "since": TIME, "reason": None},
    "cases.removed": OF_A_SUITE | {"cases": [CASE | {"status": "removed"}], "suite_removed": False},
    "config.rejected": WITHOUT_A_RUN | {"reason": "one", "faults": ["one", "two"]},
    "notify.test": WITHOUT_A_RUN | {"reason": "a test"},
}


@pytest.mark.parametrize("event_type", STORED)
def test_a_stored_event_is_read_as_its_own_model_and_sent_as_it_was_stored(event_type):
    body = {"type": event_type, "timestamp": TIME, "data": STORED[event_type]}

    event = Event.model_validate(body)

    assert type(event.data) is EVENT_MODELS[event_type]
    # As text, so that 1 and 1.0 differ.
    assert json.dumps(event.to_json(), sort_keys=True) == json.dumps(body, sort_keys=True)


def test_a_stored_event_of_an_unknown_type_stays_pending_with_an_error(watched):
    watched.behave(a="F")
    watched.night()
    watched.change_deliveries(type="suite.invented")

    watched.deliver()

    (delivery,) = watched.deliveries()
    assert (delivery.state, delivery.last_error) == ("pending", "this version of evald can't read the stored event")
    assert watched.receiver.requests == []
