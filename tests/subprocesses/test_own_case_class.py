"""Evals files whose `Case` is their own, and whose cases are the turns of one conversation."""

import itertools

AGENT = """
    import dataclasses, pathlib
    from types import SimpleNamespace

    LOG = pathlib.Path(__file__).with_name("log")

    class Agent:
        id = "agent"
        sessions = {}

        async def arun(self, input, session_id, **options):
            said = self.sessions.setdefault(session_id, [])
            said.append(input)
            with LOG.open("a") as log:
                print(session_id, input, file=log)
            slips = input == "two" and len(self.sessions) == 1
            knows = said == ["one", "two", "three"][: len(said)] and not slips
            tools = [SimpleNamespace(tool_name="t")] if knows else []
            return SimpleNamespace(status="COMPLETED", content="ok", tools=tools, messages=[], metrics=None)

    @dataclasses.dataclass
    class Case:
        name: str
        agent: object
        input: str
        expected_tool_calls: tuple = ("t",)
"""
TURNS = f"""{AGENT}
        session_id: str = "chat"
        setup: object = None

    CASES = [Case("one", Agent(), "one", setup=dict), Case("two", Agent(), "two"), Case("three", Agent(), "three")]
"""


def sessions(workspace):
    lines = [line.split() for line in (workspace.folder / "log").read_text().splitlines()]
    return [[text for _, text in group] for _, group in itertools.groupby(lines, key=lambda line: line[0])]


def test_a_case_class_may_lack_fields_and_those_that_it_adds_are_named(workspace):
    workspace.write("cases.py", f"{AGENT}        must_say: str = 'hi'\n    CASES = [Case('a', Agent(), 'one')]")

    done = workspace.evald("run", "cases.py")

    assert done.returncode == 0
    assert "`must_say`, which evald doesn't read" in done.stderr


def test_cases_that_share_a_session_are_repeated_as_a_whole_in_a_new_one(workspace):
    workspace.write("cases.py", TURNS)

    status, report = workspace.report("cases.py", "--confirm")

    assert (status, [case["status"] for case in report["cases"]]) == (0, ["pass", "flaky", "pass"])
    assert sessions(workspace) == [["one", "two", "three"]] * report["cases"][1]["trials"]


def test_a_later_turn_that_is_selected_alone_still_follows_the_earlier_ones(workspace):
    workspace.write("cases.py", TURNS)

    status, report = workspace.report("cases.py", "--name", "three")

    assert (status, len(report["cases"]), sessions(workspace)) == (0, 1, [["one", "two", "three"]])
