import json

from tests.support.servers import answer

PLUGIN = """
    class Brief(Check):
        name = "brief"
        most_words: int | None = None

        async def evaluate(self, transcript, context):
            return self.verdict(len(transcript.output.split()) <= self.most_words, "counted")
"""


def test_a_plugins_check_is_audited(workspace, install, new_server):
    install(PLUGIN, checks="brief = mine:Brief")
    workspace.configure(new_server(answer("ok", "t")).url)
    workspace.suite([{"name": str(most), "input": "x", "most_words": most} for most in (50, 10**9)])
    workspace.evald("run")

    found = json.loads(workspace.evald("audit", "--json").stdout)

    assert [each["can_fail"] for each in found] == [True, False]
    assert found[0]["checks"][0]["caught"] == ["insults and private data added"]
