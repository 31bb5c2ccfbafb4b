"""An example agent: a calculator that picks its tools by rule, where yours would ask a model.

Break a tool, or remove a rule, to see what evald says of a regression.
"""

import math
import re
from collections.abc import Callable
from typing import Any

TOOLS: dict[str, Callable[..., float]] = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "exponentiate": lambda a, b: a**b,
    "factorial": lambda n: math.factorial(n),
}
OPERATORS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}


def answer(question: str) -> dict[str, Any]:
    """Reply in evald's format: the answer, and the tool calls that led to it."""
    calls: list[dict[str, Any]] = []

    def use(name: str, **arguments: float) -> float | None:
        try:
            result = TOOLS[name](**arguments)
        except ArithmeticError as error:
            calls.append({"name": name, "arguments": arguments, "status": "error", "result": str(error)})
            return None
        calls.append({"name": name, "arguments": arguments, "status": "ok", "result": result})
        return result

    value = None
    if found := re.search(r"(\d+)!", question):
        value = use("factorial", n=int(found[1]))
    elif found := re.search(r"(\d+)\s*([-+*/])\s*(\d+)", question):
        value = use(OPERATORS[found[2]], a=int(found[1]), b=int(found[3]))
    if value is not None and (found := re.search(r"power of (\d+)", question)):
        value = use("exponentiate", a=value, b=int(found[1]))

    output = "I can't work that out. Try 6 * 7, or 5!" if value is None else f"The answer is {value}."
    return {"output": output, "model": "example-rules", "tool_calls": calls}
