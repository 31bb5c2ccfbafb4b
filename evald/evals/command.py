"""`sys.exit(cli(CASES))`: an evals file as a command of its own.

Every evals file imports this, also in the child processes of `evald run`, so it loads nothing slow until it is called.
"""

import sys
from collections.abc import Sequence
from typing import Any

from evald.evals.case import DEFAULT_TIMEOUT_SECONDS, Case


async def acli(
    cases: Sequence[Case],
    *,
    db: Any = None,
    judge_model: Any = None,
    default_timeout: float = DEFAULT_TIMEOUT_SECONDS,
    argv: Sequence[str] | None = None,
    mcp_tools: Sequence[Any] | None = None,
) -> int:
    """Run cases as a command.

    Returns the exit status: 0 all passed; 1 a case failed or errored; 2 bad usage or nothing selected.
    """
    from evald.evals.script import main

    return await main(
        cases, db=db, judge_model=judge_model, default_timeout=default_timeout, argv=argv, mcp_tools=mcp_tools
    )


def cli(
    cases: Sequence[Case],
    *,
    db: Any = None,
    judge_model: Any = None,
    default_timeout: float = DEFAULT_TIMEOUT_SECONDS,
    argv: Sequence[str] | None = None,
    mcp_tools: Sequence[Any] | None = None,
) -> int:
    """The sync form of `acli`."""
    from evald.evals.blocking import blocking

    options = {"db": db, "judge_model": judge_model, "mcp_tools": mcp_tools}
    try:
        return blocking(acli(cases, default_timeout=default_timeout, argv=argv, **options))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 1
