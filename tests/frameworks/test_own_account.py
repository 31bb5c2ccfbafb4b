from tests.support.rig import RIG

GLUE = f"""
    import sys
    sys.path.append({str(RIG)!r})
    from shop.on_pydantic_ai import agent

    async def ask(text):
        result = await agent.run(text)
        parts = [part for message in result.new_messages() for part in message.parts]
        calls = [{{"name": part.tool_name}} for part in parts if part.part_kind == "tool-call"]
        return {{"output": result.output, "tool_calls": calls}}
"""


def test_a_functions_own_list_of_calls_hides_nothing_that_evald_saw(shop, workspace):
    workspace.write("config/glue.py", GLUE)
    workspace.configure(shop.object("", object="glue:ask", path=".", concurrency=1))
    workspace.suite(
        [
            {"name": "clean", "input": "Where is 1042?", "expected_tool_calls": [{"name": "get_order", "times": 1}]},
            {"name": "raised", "input": "Refund 1042 by cheque.", "expected_tool_calls": ["refund"]},
            {"name": "nested", "input": "Ask the specialist: delete 1042.", "forbidden_tool_calls": ["delete_*"]},
        ]
    )

    assert workspace.run().statuses == {"clean": "pass", "raised": "fail", "nested": "fail"}
