"""pydantic-evals over the openai client. It has no store, so the report goes to one JSON file."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

import common
from openai import AsyncOpenAI
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator, LLMJudge
from pydantic_evals.reporting import EvaluationReportAdapter


@dataclass
class CalledFactorial(Evaluator):
    """Passes a case whose output is the one expected call."""

    async def evaluate(self, ctx):
        return common.correct(ctx.output, ctx.metadata)


async def main(args):
    """Run the cases, and return how many passed."""
    async with AsyncOpenAI(base_url=args.url, api_key=common.KEY) as client:

        async def agent(question):
            messages = [{"role": "user", "content": question}]
            reply = await client.chat.completions.create(model="agent", messages=messages, tools=[common.TOOL])
            calls = reply.choices[0].message.tool_calls or ()
            return [(c.function.name, json.loads(c.function.arguments)) for c in calls]

        checks = [CalledFactorial()]
        if args.judge:
            from pydantic_ai.models.openai import OpenAIChatModel
            from pydantic_ai.providers.openai import OpenAIProvider

            judge = OpenAIChatModel("judge", provider=OpenAIProvider(openai_client=client))
            checks.append(LLMJudge(rubric=common.RUBRIC, model=judge, include_input=True))
        cases = [Case(name=f"case-{n}", inputs=common.question(n), metadata=n) for n in common.numbers(args)]
        dataset = Dataset(name="factorial", cases=cases, evaluators=checks)
        report = await dataset.evaluate(agent, max_concurrency=args.concurrency, progress=False)
    Path("report.json").write_bytes(EvaluationReportAdapter.dump_json(report))  # noqa: ASYNC240 - all else has ended
    verdicts = [[assertion.value for assertion in case.assertions.values()] for case in report.cases]
    return verdicts.count([True] * len(checks))


if __name__ == "__main__":
    args = common.options().parse_args()
    common.finish(asyncio.run(main(args)), args)
