"""The `agentos` target."""

import json
from collections.abc import Iterator
from typing import Any, Self
from urllib.parse import quote, urlencode

from pydantic import model_validator

from evald.fields import InvalidValue, Name, Secret
from evald.formats import read_turn
from evald.formats.shapes import mapping, mappings, optional_mapping
from evald.records.transcript import Transcript
from evald.targets.auth import TargetWithAuth
from evald.targets.base import StatelessClient, TargetRequest
from evald.targets.client import TargetClient, TargetContext
from evald.targets.identity import same_server
from evald.transport.replies import parse_reply


def _with_members(description: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield description
    for member in mappings(description.get("members"), "`members`"):
        yield from _with_members(member)


def _model_of(description: dict[str, Any]) -> Any:
    return optional_mapping(description.get("model"), "`model`").get("model")


class AgentOSTarget(TargetWithAuth):
    """An agent or a team of an Agno AgentOS."""

    url: str
    """The AgentOS's base URL."""
    agent: Name | None = None
    """The id of the agent. Give this or `team`."""
    team: Name | None = None
    """The id of the team. Give this or `agent`."""
    token: Secret | None = None
    """The AgentOS's security key or a JWT, which is sent as a bearer token."""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.agent is None) == (self.team is None):
            raise InvalidValue("needs exactly one of `agent` and `team`", "Name the id that AgentOS lists.")
        if self.token and self.auth:
            raise InvalidValue("has both `token` and `auth`", "Keep `auth` if the token expires.")
        return self

    @property
    def _own_url(self) -> str:
        kind = "agents" if self.agent else "teams"
        name = quote(self.agent or self.team or "", safe="")
        return f"{self.url.rstrip('/')}/{kind}/{name}"

    @property
    def _own_headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return bearer | self.headers

    async def ask(self, request: TargetRequest) -> Transcript:
        context = dict(request.context)
        form = {
            # AgentOS streams unless it is asked not to.
            "stream": "false",
            "session_id": request.session_id,
            "user_id": context.pop("user_id", request.session_id),
        }
        if context:
            form["dependencies"] = json.dumps(context)
        form["message"] = request.input
        url = f"{self._own_url}/runs"
        headers = self._own_headers | {"Content-Type": "application/x-www-form-urlencoded"}
        body = urlencode(form, errors="backslashreplace").encode()
        reply = await self.with_token(
            request, lambda token: request.http.request("POST", url, headers=headers | token, body=body)
        )
        return read_turn("agno", parse_reply(reply), request.turn)

    async def describe(self, context: TargetContext) -> list[dict[str, Any]]:
        """What AgentOS says of the agent or team, and then of each member."""
        reply = await self.get(self._own_url, context)
        return list(_with_members(mapping(parse_reply(reply), "AgentOS's description")))

    def reports_model(self) -> bool:
        return True

    async def reported_model(self, context: TargetContext) -> str | None:
        leader, *members = await self.describe(context)
        own = _model_of(leader)
        of_members = sorted(f"{member.get('id')}: {_model_of(member)}" for member in members if _model_of(member))
        if of_members:
            return f"{own} ({', '.join(of_members)})"
        return str(own) if own else None

    def headers_for(self, url: str) -> dict[str, str]:
        return self._own_headers if same_server(self.url, url) else {}

    def open(self, context: TargetContext) -> TargetClient:
        return _AgentOSClient(self, context)


class _AgentOSClient(StatelessClient):
    _target: AgentOSTarget

    async def tool_names(self) -> list[str]:
        names = []
        for description in await self._target.describe(self._context):
            holder = optional_mapping(description.get("tools"), "`tools`")
            names += [str(tool["name"]) for tool in mappings(holder.get("tools"), "`tools`") if tool.get("name")]
        return list(dict.fromkeys(names))
