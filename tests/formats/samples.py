"""Replies in each format. Where the tests have a project's own SDK, its types validate them."""

import json

import anthropic.types as claude
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from openai.types import chat, responses
from pydantic import TypeAdapter


def wire(value):
    if isinstance(value, list):
        return [wire(item) for item in value]
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else value


def checked(typed_dict, **fields):
    """The SDKs describe what a client sends as TypedDicts."""
    TypeAdapter(typed_dict).validate_python(fields)
    return fields


def chat_call(id="c1", name="factorial", arguments='{"n": 10}'):
    function = {"name": name, "arguments": arguments}
    return chat.ChatCompletionMessageFunctionToolCall(id=id, type="function", function=function)


def chat_says(content=None, *calls, **more):
    return wire(chat.ChatCompletionMessage(role="assistant", content=content, tool_calls=list(calls) or None, **more))


def chat_result(id="c1", content="3628800"):
    return checked(chat.ChatCompletionToolMessageParam, role="tool", tool_call_id=id, content=content)


def chat_completion(message, finish_reason="stop"):
    choices = [{"index": 0, "message": message, "finish_reason": finish_reason}]
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    return wire(
        chat.ChatCompletion(id="1", object="chat.completion", created=0, model="m", choices=choices, usage=usage)
    )


def response_says(text, **more):
    content = [responses.ResponseOutputText(type="output_text", text=text, annotations=[])]
    return responses.ResponseOutputMessage(
        id="m1", type="message", role="assistant", status="completed", content=content, **more
    )


def response_call(call_id="c1", name="factorial", arguments='{"n": 10}'):
    return responses.ResponseFunctionToolCall(
        type="function_call", id="fc_1", call_id=call_id, name=name, arguments=arguments, status="completed"
    )


def response_result(call_id="c1", output="3628800"):
    return responses.ResponseFunctionToolCallOutputItem(
        type="function_call_output", id="o1", call_id=call_id, output=output, status="completed"
    )


def response(*items, status="completed", **more):
    usage = responses.ResponseUsage.model_construct(input_tokens=7, output_tokens=3, total_tokens=10)
    fixed = {"id": "r1", "object": "response", "created_at": 0, "parallel_tool_calls": True, "tool_choice": "auto"}
    return wire(
        responses.Response(**fixed, tools=[], model="m", output=list(items), status=status, usage=usage, **more)
    )


def claude_says(*blocks, stop_reason="end_turn", **usage):
    content = [claude.TextBlock(type="text", text=block) if isinstance(block, str) else block for block in blocks]
    usage = claude.Usage(input_tokens=7, output_tokens=3, **usage)
    fixed = {"id": "m1", "type": "message", "role": "assistant", "model": "m"}
    return wire(claude.Message(**fixed, content=content, stop_reason=stop_reason, usage=usage))


def claude_call(id="c1"):
    return claude.ToolUseBlock(type="tool_use", id=id, name="factorial", input={"n": 10})


def claude_result(id="c1", **more):
    block = checked(claude.ToolResultBlockParam, type="tool_result", tool_use_id=id, content="3628800", **more)
    return {"role": "user", "content": [block]}


def graph_says(content="", **more):
    usage = {"input_tokens": 7, "output_tokens": 3, "total_tokens": 10}
    return wire(AIMessage(content, usage_metadata=usage, response_metadata={"model_name": "m"}, **more))


def graph_call(id="c1"):
    return graph_says(tool_calls=[{"id": id, "name": "factorial", "args": {"n": 10}}])


def graph_result(id="c1", **more):
    return wire(ToolMessage("3628800", tool_call_id=id, **more))


def chat_chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "m", "choices": [choice]}


def response_events(whole):
    items = [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(whole["output"])
    ]
    return [{"type": "response.created"}, *items, {"type": f"response.{whole['status']}", "response": whole}]


CLAUDE_EVENTS = TypeAdapter(list[claude.RawMessageStreamEvent])


def claude_events(message):
    start = message | {"content": [], "stop_reason": None, "usage": {"input_tokens": 7, "output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty = {"text": ""}
            deltas = [{"type": "text_delta", "text": block["text"]}]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in json.dumps(block["input"])]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": 3}}
    events += [end, {"type": "message_stop"}]
    CLAUDE_EVENTS.validate_python(events)
    return events


def ag_ui_says(text, id="m1", **more):
    return [
        {"type": "TEXT_MESSAGE_START", "messageId": id, "role": "assistant", **more},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": id, "delta": text, **more},
        {"type": "TEXT_MESSAGE_END", "messageId": id, **more},
    ]


def ag_ui_call(id="c1", name="factorial", **more):
    return [
        {"type": "TOOL_CALL_START", "toolCallId": id, "toolCallName": name, **more},
        *({"type": "TOOL_CALL_ARGS", "toolCallId": id, "delta": piece} for piece in ('{"n"', ": 10}")),
        {"type": "TOOL_CALL_END", "toolCallId": id},
    ]


def ag_ui_result(id="c1"):
    return {"type": "TOOL_CALL_RESULT", "messageId": f"result-{id}", "toolCallId": id, "content": "3628800"}


def ag_ui_finished(**more):
    return {"type": "RUN_FINISHED", "threadId": "t", "runId": "r", **more}


AG_UI_MESSAGES = [
    {"id": "u", "role": "user", "content": "10!?"},
    {"id": "m1", "role": "assistant", "toolCalls": [wire(chat_call())]},
    {"id": "result-c1", "role": "tool", "toolCallId": "c1", "content": "3628800"},
    {"id": "m2", "role": "assistant", "content": "done"},
]


def vercel_says(text):
    parts = [{"type": "text-start"}, {"type": "text-delta", "delta": text}, {"type": "text-end"}]
    return [{"type": "start-step"}, *(part | {"id": "0"} for part in parts)]


def vercel_call(id="c1"):
    return {"type": "tool-input-available", "toolCallId": id, "toolName": "factorial", "input": {"n": 10}}


def vercel_result(id="c1"):
    return {"type": "tool-output-available", "toolCallId": id, "output": 3628800}


def a2a_says(text, role="ROLE_AGENT"):
    return {"messageId": text, "role": role, "parts": [{"text": text}]}


def a2a_task(state, *artifacts, says=None):
    status = {"state": f"TASK_STATE_{state.upper()}"} | ({"message": a2a_says(says)} if says else {})
    work = [{"artifactId": text, "parts": [{"text": text}]} for text in artifacts]
    return {"id": "task-1", "contextId": "context-1", "status": status, "artifacts": work}


def conversation(format, *ids):
    """A reply that holds one turn for each id: a question, a clean call of factorial, and the answer "done"."""
    user = {"role": "user", "content": "10!?"}
    turn = {
        "evald": lambda key: [{"id": key, "name": "factorial", "arguments": {"n": 10}, "result": "3628800"}],
        "openai": lambda key: [user, chat_says(None, chat_call(key)), chat_result(key), chat_says("done")],
        "responses": lambda key: [response_call(key), response_result(key), response_says("done")],
        "anthropic": lambda key: [
            user,
            claude_says("Let me see.", claude_call(key), stop_reason="tool_use"),
            claude_result(key),
            claude_says("done"),
        ],
        "langgraph": lambda key: [wire(HumanMessage("10!?")), graph_call(key), graph_result(key), graph_says("done")],
    }[format]
    items = [item for key in ids for item in turn(key)]
    if format == "evald":
        return {"output": "done", "tool_calls": items}
    return response(*items) if format == "responses" else {"messages": items}


FORMATS = ("evald", "openai", "responses", "anthropic", "langgraph")
