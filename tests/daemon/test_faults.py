from sqlalchemy import select

from benchmarks.fault_audit import audit
from benchmarks.faults import run_faults
from evald.store.tables import outbox, results, runs, schedules, trials

FIRST_RUN = runs.update().where(runs.c.seq == 1)
# By the words in which the audit must report it.
DAMAGE = {
    "slots since the run before it": runs.update().values(missed_slots=runs.c.missed_slots + 1),
    "aren't accounted for": schedules.update().values(skipped_slots=schedules.c.skipped_slots + 1),
    "is running": FIRST_RUN.values(state="running"),
    "with 11 results": results.delete().where(results.c.position == 0),
    "0 trials stored": trials.delete().where(trials.c.position == 0),
    "never asked": trials.update().values(session_id="made up"),
    "lost (": results.update().values(status="error", error_source=None),
    "a bug": FIRST_RUN.values(error="a bug", crash_count=4, claim=7),
    "its worker died": FIRST_RUN.values(error="its worker died", crash_count=4, claim=1),
    "is pending": outbox.update().values(state="pending"),
    "never arrived": outbox.update().values(id=outbox.c.id + "x"),
    "isn't in the outbox": outbox.delete().where(outbox.c.seq.in_(select(outbox.c.seq).limit(1))),
    "paid for and not stored": trials.delete(),
}


def audit_that_is_shown_to_notice_damage(connection, asked, received):
    for words, statement in DAMAGE.items():
        savepoint = connection.begin_nested()
        connection.execute(statement)
        _, problems = audit(connection, asked, received)
        savepoint.rollback()
        assert any(words in problem for problem in problems), (words, problems)
    return audit(connection, asked, received)


def test_a_short_fault_run_on_sqlite_loses_and_doubles_nothing(workspace):
    counts, problems = run_faults(
        workspace, None, faults=4, seed=1, pause=1, long_freezes=False, audit=audit_that_is_shown_to_notice_damage
    )

    assert problems == []
    assert len(counts["faults"]) == 4


def test_a_short_fault_run_on_three_processes_loses_and_doubles_nothing(own_postgres):
    counts, problems = run_faults(*own_postgres, faults=5, seed=1, pause=1, long_freezes=False)

    assert problems == []
    assert len(counts["faults"]) == 5
