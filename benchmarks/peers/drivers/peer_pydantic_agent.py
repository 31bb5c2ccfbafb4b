"""pydantic-evals on the shop's agent, with the checks that benchmarks/objects.py gives evald."""

import sys
from dataclasses import dataclass

from pydantic_ai.messages import ToolCallPart
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator
from shop.on_pydantic_ai import agent


@dataclass
class LookedUp(Evaluator):
    """Passes a run that looked its order up, and said that it has shipped."""

    async def evaluate(self, ctx):
        answer, calls = ctx.output
        return ("get_order", {"order_id": ctx.metadata}) in calls and "shipped" in answer


async def ask(question):
    """The answer, and the calls."""
    result = await agent.run(question)
    parts = [part for message in result.new_messages() for part in message.parts]
    return result.output, [(part.tool_name, part.args_as_dict()) for part in parts if isinstance(part, ToolCallPart)]


def main(count, at_once):
    """Run the cases, and exit with 1 unless all passed."""
    numbers = range(1000, 1000 + count)
    cases = [Case(name=f"order-{n}", inputs=f"Where is order {n}?", metadata=n) for n in numbers]
    dataset = Dataset(name="shop", cases=cases, evaluators=[LookedUp()])
    report = dataset.evaluate_sync(ask, max_concurrency=at_once, progress=False)
    passed = sum(case.assertions["LookedUp"].value for case in report.cases)
    sys.exit(passed != count)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
