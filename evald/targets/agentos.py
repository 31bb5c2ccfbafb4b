"""An agent or a team of an Agno AgentOS."""

import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

from evald.config.targets import AgentOSTargetConfig
from evald.formats import read_reply
from evald.formats.shapes import mapping, mappings, optional_mapping
from evald.records.transcript import Transcript
from evald.targets.base import RemoteTarget, TargetContext, TargetRequest, converse
from evald.transport.replies import parse_reply


def _with_members(description: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield description
    for member in mappings(description.get("members"), "`members`"):
        yield from _with_members(member)


def _model_of(description: dict[str, Any]) -> Any:
    return optional_mapping(description.get("model"), "`model`").get("model")


class AgentOSTarget(RemoteTarget):
    def __init__(self, config: AgentOSTargetConfig, target_context: TargetContext) -> None:
        self._http = target_context.http
        kind, name = ("agents", config.agent) if config.agent else ("teams", config.team)
        self._url = f"{config.url.rstrip('/')}/{kind}/{quote(name or '', safe='')}"
        self._headers = ({"Authorization": f"Bearer {config.token}"} if config.token else {}) | config.headers

    async def ask(self, request: TargetRequest) -> Transcript:
        context = dict(request.context)
        # AgentOS streams unless it is told not to.
        form = {
            "stream": "false",
            "session_id": request.session_id,
            "user_id": context.pop("user_id", request.session_id),
        }
        if context:
            form["dependencies"] = json.dumps(context)
        headers = self._headers | {"Content-Type": "application/x-www-form-urlencoded"}

        async def say(text: str) -> Transcript:
            body = urlencode(form | {"message": text}, errors="backslashreplace").encode()
            reply = await self._http.request("POST", f"{self._url}/runs", headers=headers, body=body)
            return read_reply("agno", parse_reply(reply))

        return await converse(request, say)

    async def _describe(self) -> list[dict[str, Any]]:
        reply = await self._http.request("GET", self._url, headers=self._headers)
        return list(_with_members(mapping(parse_reply(reply), "AgentOS's description")))

    async def model_identity(self) -> str | None:
        leader, *members = await self._describe()
        of_members = ", ".join(sorted(f"{m.get('id')}: {_model_of(m)}" for m in members if _model_of(m)))
        own = _model_of(leader)
        return f"{own} ({of_members})" if of_members else own and str(own)

    async def tool_names(self) -> list[str]:
        holders = [optional_mapping(part.get("tools"), "`tools`") for part in await self._describe()]
        tools = [tool for holder in holders for tool in mappings(holder.get("tools"), "`tools`")]
        return list(dict.fromkeys(str(tool["name"]) for tool in tools if tool.get("name")))
