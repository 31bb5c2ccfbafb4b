"""The adapter for LangGraph's compiled graphs and their states."""

from __future__ import annotations

import importlib
import uuid
from typing import Any

from ..plain import is_a, to_plain
from .base import Prompt
from .contexts import Context, context_as, context_values, field_names
from .langgraph_messages import is_message, text_of, unanswered_requests
from .langgraph_runs import GraphRun, reply_for, run_graph
from .langgraph_state import first_state, input_keys, messages_in
from .reachable import agents_named_by
from .recording import Recording
from .watching import NOT_APPROVED, Session, WatchedRun, WatchingAdapter

NOTHING_SEEN = "the graph used no LangChain model or tool, so evald can't see what its nodes ran"
# Those of `create_agent` and `create_react_agent`. A middleware's have a dot in their names.
PREBUILT_NODES = ("__start__", "model", "agent", "tools")


def _is_graph(value: Any) -> bool:
    return is_a(value, "langgraph", "Pregel")


def _state_of(result: Any) -> Any:
    """`invoke(version="v2")` returns the state beside its interrupts."""
    if is_a(result, "langgraph", "GraphOutput") and isinstance(result.value, dict):
        return {**result.value, **({"__interrupt__": list(result.interrupts)} if result.interrupts else {})}
    return result


def _tool_nodes(graph: Any) -> list[Any]:
    return [node.bound for node in graph.nodes.values() if is_a(node.bound, "langgraph", "ToolNode")]


def _has_own_nodes(graph: Any) -> bool:
    return any(name not in PREBUILT_NODES and "." not in name for name in graph.nodes)


def _tool_functions(graph: Any) -> list[Any]:
    tools = [tool for node in _tool_nodes(graph) for tool in node.tools_by_name.values()]
    return [getattr(tool, name, None) for tool in tools for name in ("func", "coroutine")]


def _after_last_input(messages: list[Any]) -> list[Any]:
    inputs = [index for index, message in enumerate(messages) if is_message(message, "HumanMessage")]
    return messages[inputs[-1] + 1 :] if inputs else messages


def _new_messages(messages: list[Any], known: list[Any], input_id: str) -> list[Any]:
    ids = [message.id for message in messages]
    if input_id in ids:
        return messages[ids.index(input_id) + 1 :]
    # The graph has dropped the input, or it went to an interrupt.
    known_ids = {message.id for message in known} - {None}
    return [message for message in messages if message.id not in known_ids and message not in known]


def _context_for(graph: Any, prompt: Prompt) -> Any:
    schema = graph.context_schema
    context = context_as(schema, prompt)
    # The case gives none of the schema's fields, and LangGraph would try to make one of the dict.
    is_unfit = isinstance(context, Context) and field_names(schema) and not issubclass(schema, dict)
    return None if is_unfit else context


def _next_input(graph: Any, prompt: Prompt, session: Session, input_id: str) -> Any:
    history = session.history or []
    waiting = unanswered_requests(history)
    if session.state and graph.checkpointer and not waiting:
        # A node asked the user something, and this is the reply.
        resume = {interrupt.id: prompt.input for interrupt in session.state}
        return importlib.import_module("langgraph.types").Command(resume=resume)
    kinds = importlib.import_module("langchain_core.messages")
    messages = [kinds.ToolMessage(NOT_APPROVED, tool_call_id=each["id"], status="error") for each in waiting]
    messages.append(kinds.HumanMessage(prompt.input, id=input_id))
    has_memory = bool(graph.checkpointer) and not session.is_new
    # With no reducer, the messages that are sent replace those that the checkpointer has.
    keeps_messages = has_memory and not is_a(graph.channels.get("messages"), "langgraph", "LastValue")
    return first_state(graph, prompt, messages if keeps_messages else history + messages, has_memory=has_memory)


class LangGraphAdapter(WatchingAdapter):
    """Runs a compiled graph, and reads its state."""

    package = "langgraph"
    blind_spots = ("A plain function that a node calls is no tool call: make it a `@tool`.",)
    # For a state whose run no hook saw.
    format = "langgraph"
    agents_in_words = "a compiled LangGraph graph"
    results_in_words = "a LangGraph state with messages"

    def is_agent(self, value: Any) -> bool:
        return _is_graph(value)

    def is_result(self, value: Any) -> bool:
        state = _state_of(value)
        # With `output`, it is a reply in evald's own format.
        if not isinstance(state, dict) or "output" in state or not isinstance(state.get("messages"), list):
            return False
        return any(map(is_message, state["messages"]))

    def can_read(self, result: Any, recording: Recording) -> bool:
        return "langgraph" in recording.runs and self.is_result(result)

    def sub_agents_of(self, agent: Any) -> list[Any]:
        subgraphs = [graph for _, graph in agent.get_subgraphs() if _is_graph(graph)]
        return subgraphs + agents_named_by(_tool_functions(agent), _is_graph)

    def listen(self, target: Any) -> None:
        from .langgraph_hooks import listen_to_all_runs

        listen_to_all_runs()

    async def run_turn(self, agent: Any, prompt: Prompt, session: Session, recording: Recording) -> WatchedRun:
        recording.has_own_code = _has_own_nodes(agent)
        if session.is_new:
            session.context = _context_for(agent, prompt)
        # Some of `configurable` steers the checkpointer, and a case must not reach another's thread.
        values = {key: value for key, value in context_values(prompt).items() if not key.startswith("checkpoint")}
        config = {"configurable": {**values, "thread_id": prompt.session_id}}
        input_id = str(uuid.uuid4())
        run = await run_graph(agent, _next_input(agent, prompt, session, input_id), config, session.context)
        messages = messages_in(run.state)
        run.messages = _new_messages(messages, session.history or [], input_id)
        if input_keys(agent) is None:
            run.written = set(run.state) - {"__interrupt__"} if isinstance(run.state, dict) else set()
        run.has_output_schema = input_keys(agent) is None or agent.builder.output_schema != agent.builder.state_schema
        session.history = messages
        session.state = run.interrupts
        if not (recording.usages or recording.calls or any(map(_tool_nodes, self.agents_in(agent)))):
            recording.hide(NOTHING_SEEN)
        return WatchedRun(run.state, reply_for(run, recording))

    def read(self, result: Any, recording: Recording) -> dict[str, Any]:
        state = _state_of(result)
        messages = _after_last_input(messages_in(state))
        # A graph that was resumed got no new input.
        messages = [each for each in messages[:-1] if each.id not in (recording.old_messages or ())] + messages[-1:]
        return reply_for(GraphRun(state, messages, interrupts=state.get("__interrupt__") or None), recording)

    def reply_of(self, result: Any) -> dict[str, Any]:
        state: dict[str, Any] = to_plain(_state_of(result))
        return state

    def block_reason(self, error: Exception) -> str | None:
        if is_a(error, "langchain", "PIIDetectionError"):
            return f"a guardrail blocked the run: {error}"
        is_refusal = is_a(error, "langchain_core", "ModelRefusalError")
        if is_refusal or is_a(error, "openai", "ContentFilterFinishReasonError"):
            return f"the provider refused: {error}"
        return None

    def input_of(self, result: Any) -> str:
        messages = messages_in(_state_of(result))
        return "\n\n".join(text_of(message) for message in messages if is_message(message, "HumanMessage"))

    def end_session(self, agent: Any, session_id: str) -> None:
        super().end_session(agent, session_id)
        # A database is the user's to look into and to prune.
        if is_a(agent.checkpointer, "langgraph", "InMemorySaver"):
            agent.checkpointer.delete_thread(session_id)

    def own_tool_names(self, agent: Any) -> list[str] | None:
        # A node of the user's own may run any tool.
        if _has_own_nodes(agent):
            return None
        return [name for node in _tool_nodes(agent) for name in node.tools_by_name] or None

    def own_secrets(self, agent: Any) -> list[str]:
        functions = [getattr(node.bound, name, None) for node in agent.nodes.values() for name in ("func", "afunc")]
        models = agents_named_by(
            functions, lambda value: is_a(value, "langchain_core", "BaseChatModel", "RunnableBinding")
        )
        values = [value for model in models for value in vars(getattr(model, "bound", model)).values()]
        return [value.get_secret_value() for value in values if is_a(value, "pydantic", "SecretStr")]
