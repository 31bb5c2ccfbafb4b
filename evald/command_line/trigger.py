"""What `evald trigger` does. It needs the daemon's address and token, and no config or database."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from typing import Any

from evald.command_line.common import warn
from evald.concurrency import deadline
from evald.config.settings import Settings
from evald.errors import EvaldError, NoVerdict, Refused
from evald.fields import tag_keys
from evald.redact import preview
from evald.report.summary import print_summary
from evald.report.text import new_console, plain
from evald.suggestions import did_you_mean
from evald.transport.http import HttpClient
from evald.transport.replies import parse_reply

POLL_SECONDS = 0.5
# A daemon that restarts resumes its runs, so a pipeline that waits for one rides the restart out.
RECONNECT_SECONDS = 120
MAX_CASES_FETCHED = 200


class DaemonClient:
    def __init__(self, settings: Settings, http: HttpClient) -> None:
        self._url, self._http = settings.url, http
        self._headers = {"Authorization": f"Bearer {settings.api_token}"} if settings.api_token else {}

    async def call(self, path: str, body: dict[str, Any] | None = None, *, timeout: float = 0) -> Any:
        gives_up_at, headers = time.monotonic() + timeout, self._headers | {"Idempotency-Key": str(uuid.uuid4())}
        while True:
            try:
                async with deadline(60):
                    if body is None:
                        return parse_reply(await self._http.request("GET", self._url + path, headers=self._headers))
                    return parse_reply(await self._http.post_json(self._url + path, body, headers=headers))
            except Refused as error:
                hint = " Set EVALD_API_TOKEN to the daemon's token." if error.status == 401 else ""
                raise EvaldError(f"The daemon at {self._url} refused: {error}.{hint}") from None
            except NoVerdict as error:
                if time.monotonic() >= gives_up_at:
                    hint = "Start `evald serve`, or set EVALD_URL."
                    raise EvaldError(f"Can't reach the daemon at {self._url}: {error}. {hint}") from None
            await asyncio.sleep(POLL_SECONDS)


async def _choose(daemon: DaemonClient, names: Sequence[str], tags: Sequence[str]) -> list[str]:
    """Everything is checked before anything is queued."""
    try:
        known = {suite["name"]: suite["tags"] for suite in (await daemon.call("/suites"))["data"]}
    except (LookupError, TypeError):
        raise EvaldError("What answers at EVALD_URL isn't an evald daemon.") from None
    if unknown := [name for name in names if name not in known]:
        raise EvaldError(f"The daemon has no suite named {preview(unknown[0])}. {did_you_mean(unknown[0], known)}")
    chosen = [name for name in dict.fromkeys(names or known) if not tags or tag_keys(tags) & tag_keys(known[name])]
    if not chosen:
        raise EvaldError(f"No cases selected: none has any of the tags {', '.join(tags)}.")
    used = tag_keys(tag for name in chosen for tag in known[name])
    for tag in tags:
        if used.isdisjoint(tag_keys([tag])):
            warn(f"no selected case has the tag `{tag}`.")
    return chosen


async def trigger(
    settings: Settings, suites: Sequence[str], *, tags: Sequence[str], reason: str | None, wait: bool
) -> int:
    """Returns the exit status."""
    console, failed = new_console(), False
    async with HttpClient() as http:
        daemon, queued = DaemonClient(settings, http), []
        for name in await _choose(daemon, suites, tags):
            queued.append(await daemon.call("/runs", {"suite": name, "tags": list(tags), "reason": reason}, timeout=5))
            console.print(plain(f"Queued run {queued[-1]['id']} ({name})"), soft_wrap=True)
        for run in queued if wait else ():
            path = f"/runs/{run['id']}"
            while run["state"] in ("queued", "running"):
                await asyncio.sleep(POLL_SECONDS)
                run = await daemon.call(f"{path}?cases=false", timeout=RECONNECT_SECONDS)
            only = "&not_passed=true" if run["total"] > MAX_CASES_FETCHED else ""
            run = await daemon.call(f"{path}?limit={MAX_CASES_FETCHED}{only}", timeout=RECONNECT_SECONDS)
            print_summary(console, run["summary"], run["cases"], [run])
            failed |= run["summary"]["status"] != "PASS"
    return int(failed)
