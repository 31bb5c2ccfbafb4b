"""`evald run` on a generated config, writing to its usual SQLite database. --http: the agent as a service."""

import json
import os
import sys
from pathlib import Path

import common

parser = common.options()
parser.add_argument("--http", action="store_true")
args = parser.parse_args()

# Target and judge together get as many requests in flight as a peer does.
limit = args.concurrency // 2 if args.judge else args.concurrency
model = {"url": args.url, "api_key": common.KEY, "concurrency": limit}
if args.http:
    target = {"type": "http", "url": args.url.removesuffix("/v1") + "/run", "concurrency": limit}
else:
    tools = [{**common.TOOL["function"], "result": "done"}]
    target = {"type": "openai", "model": "agent", "tools": tools, "max_turns": 1, **model}
config = {"version": 1, "environments": {"bench": {"targets": {"agent": target}}}, "judge": {"model": "judge", **model}}

Path("config/suites").mkdir(parents=True)
Path("config/evald.yaml").write_text(json.dumps(config))
Path("config/suites/bench.yaml").write_text("target: agent\ncases: cases.jsonl\n")
with Path("config/suites/cases.jsonl").open("w") as file:
    for n in common.numbers(args):
        case = {"name": f"case-{n}", "input": common.question(n), "exact_match": True}
        case["expected_tool_calls"] = [{"name": "factorial", "arguments": {"n": n}, "times": 1}]
        if args.judge:
            case["criteria"] = common.RUBRIC
        print(json.dumps(case), file=file)
program = Path(sys.executable).with_name("evald")
os.execv(program, [program, "run"])
