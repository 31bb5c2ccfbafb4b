"""A probe's findings for a terminal."""

import json
import math
from collections.abc import Sequence

import yaml
from rich.console import Console

from evald.records.probes import Probe
from evald.records.results import TurnReport
from evald.records.transcript import ToolCall
from evald.redact import one_line
from evald.report.progress import MAX_CALLS_SHOWN, call_line
from evald.report.text import plain, print_wrapped

MAX_ANSWER_CHARACTERS = 1000
MEMORY = {
    True: "remembered",
    False: "not remembered: the second turn didn't repeat the number. Conversations need the target to keep a "
    "session, or to be sent {{messages}}",
    None: "not known, as the second turn had no answer",
}


def _print_turn(console: Console, turn: TurnReport) -> None:
    print_wrapped(console, f"> {one_line(turn.input or '', MAX_ANSWER_CHARACTERS)}", 0, "bold")
    for call in (turn.tool_calls or ())[:MAX_CALLS_SHOWN]:
        console.print(plain("  Tool: ", "dim") + call_line(ToolCall(**dict(call)), 80), soft_wrap=True)
    print_wrapped(console, one_line(turn.output, MAX_ANSWER_CHARACTERS) or "(no text)", 2)
    if turn.ends:
        print_wrapped(console, f"The turn ended as {turn.ends}: {turn.end_reason}", 2, "yellow")


def _calls_in_words(probe: Probe) -> str:
    if probe.tool_calls is None:
        return "not visible"
    return (
        f"{len(probe.tool_calls)} seen" if probe.tool_calls else "none were made. To see some, ask for one with --input"
    )


def _print_list(console: Console, title: str, items: Sequence[str]) -> None:
    if items:
        console.print()
        print_wrapped(console, title, 0, "bold")
    for item in items:
        print_wrapped(console, f"- {item}", 2, hanging=2)


def print_probe(console: Console, name: str, probe: Probe) -> None:
    """Print the turns, what was read of them, what can't be seen, and the config that fits."""
    if probe.output is None:
        print_wrapped(console, f"No answer: {probe.error}", 0, "red")
        print_wrapped(console, probe.advice or "", 0)
        return
    for turn in probe.turns:
        _print_turn(console, turn)
    console.print()
    tokens = f"{probe.input_tokens} in, {probe.output_tokens} out" if probe.input_tokens is not None else "not visible"
    facts = {
        "Format": probe.format,
        "Model": probe.model or "not visible",
        "Tokens": tokens,
        "Calls": _calls_in_words(probe),
        "Session": MEMORY[probe.remembers],
    }
    for label, fact in facts.items():
        print_wrapped(console, f"{label + ':':<9}{fact}", 0, hanging=9)
    _print_list(console, "Can't be seen", probe.unseen)
    _print_list(console, "Blind spots, which leave no sign", probe.blind_spots)
    if probe.error:
        console.print()
        print_wrapped(
            console, f"{'As it is configured, it fails' if probe.config else 'But'}: {probe.error}", 0, "yellow"
        )
    if probe.config:
        console.print()
        print_wrapped(console, "This config fits, and gave the answers above:", 0, "bold")
        # Through JSON, which leaves only the types that plain YAML has.
        keys = json.loads(json.dumps({name: probe.config}))
        text = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, width=math.inf)
        console.print(plain(f"\n{text.rstrip()}"), soft_wrap=True)
