import pytest

from evald.formats.reasoning import split_reasoning
from evald.formats.written_calls import marked_calls

BAR = "\N{FULLWIDTH VERTICAL LINE}"
GAP = "\N{LOWER ONE EIGHTH BLOCK}"


@pytest.mark.parametrize(
    ("text", "shown", "reasoning"),
    [
        ("<think>a</think>\n\nb", "b", "a"),
        ("\n<thinking> a </thinking> b", "b", "a"),
        ("a\n</think>\n\nb", "b", "a"),
        ("a.</think>b", "b", "a."),
        ("Sure. <think>a</think> b", "Sure.  b", "a"),
        ("Maybe a. </think> b", "b", "Maybe a."),
        ("[THINK]a[/THINK]b", "b", "a"),
        ("\u25c1think\u25b7a\u25c1/think\u25b7b", "b", "a"),
        *((f"<{tag}>a</{tag}>b", "b", "a") for tag in ("thought", "seed:think", "reasoning")),
        ("<think>a, and then", "", "a, and then"),
        ("<think>a</think>b\n<think>c</think>d", "b\nd", "a\n\nc"),
        ("<think>a stray </think> tag</think>b", "b", "a stray  tag"),
        ("<think>a</think>The tag </think> ends it.", "The tag </think> ends it.", "a"),
        ("<think>a ``` b</think>```c```", "```c```", "a ``` b"),
        ("<|channel|>analysis<|message|>a<|channel|>final<|message|>b", "b", "<|channel|>analysis<|message|>a"),
    ],
)
def test_reasoning_is_taken_out_of_a_text(text, shown, reasoning):
    assert split_reasoning(text) == (shown, reasoning)


@pytest.mark.parametrize(
    "text",
    [
        "Reasoning ends with </think>, and the answer follows.",
        "It ends with </think>",
        "Split at `</think>`.",
        'Split at "</think>".',
        "It goes in <think>...</think> tags.",
        "For example:\n```\n<think>\na\n</think>\n```\n",
        '{"raw": "a</think>b"}',
        " 1 < 2 ",
    ],
)
def test_a_text_that_only_mentions_the_tags_stays_whole(text):
    assert split_reasoning(text) == (text, "")


@pytest.mark.parametrize(
    "text",
    [
        'Sure. <tool_call>\n{"name": "refund", "arguments": {"order": 7}}\n</tool_call>',
        '<tool_call>{"name": "refund", "argum',
        "<tool_call>\n<function=refund>\n<parameter=order>\n7\n</parameter>\n</function>\n</tool_call>",
        "<tool_call>refund\n<arg_key>order</arg_key><arg_value>7</arg_value></tool_call>",
        '<function=refund>{"order": 7}</function>',
        '[TOOL_CALLS] [{"name": "refund", "arguments": {}}]',
        '[TOOL_CALLS]refund[ARGS]{"order": 7}',
        '<|python_tag|>{"name": "refund", "parameters": {}}',
        "<|python_tag|>refund(order=7)",
        '<function_calls>\n<invoke name="refund">\n<parameter name="order">7</parameter>',
        f"<{BAR}tool{GAP}call{GAP}begin{BAR}>function<{BAR}tool{GAP}sep{BAR}>refund\n```json\n{{}}\n```",
        f"<{BAR}tool{GAP}call{GAP}begin{BAR}>refund<{BAR}tool{GAP}sep{BAR}>{{}}",
        f'<{BAR}DSML{BAR}invoke name="refund">\n<{BAR}DSML{BAR}parameter name="order">7',
        "<|tool_call_begin|>functions.refund:0<|tool_call_argument_begin|>{}",
        "<|channel|>commentary to=functions.refund <|constrain|>json<|message|>{}",
    ],
)
def test_a_call_in_a_chat_templates_syntax_is_found(text):
    assert [call.name for call in marked_calls(text)] == ["refund"]


@pytest.mark.parametrize(
    "text",
    [
        "Qwen puts its calls in <tool_call> tags, and Mistral after [TOOL_CALLS].",
        "Write <tool_call> and </tool_call> around it.",
        "Hermes uses <tool_call></tool_call> tags.",
        "The tag is <tool_call>",
        'Like this: `<tool_call>{"name": "refund", "arguments": {}}</tool_call>`',
        'Like this:\n```xml\n<function=refund>{"order": 7}</function>\n```',
    ],
)
def test_a_text_that_explains_the_syntax_has_no_call(text):
    assert marked_calls(text) == []
