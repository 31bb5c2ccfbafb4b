"""Any service that answers a POST with JSON."""

from evald.config.targets import HttpTargetConfig
from evald.formats import read_reply
from evald.records.transcript import Transcript
from evald.targets.base import RemoteTarget, TargetContext, TargetRequest, converse
from evald.targets.templates import fill_body, fill_header, fill_url
from evald.transport.replies import parse_reply


class HttpTarget(RemoteTarget):
    def __init__(self, config: HttpTargetConfig, target_context: TargetContext) -> None:
        self._config, self._http = config, target_context.http

    async def ask(self, request: TargetRequest) -> Transcript:
        config = self._config

        async def say(text: str) -> Transcript:
            standard = {
                "input": text,
                "case": request.case,
                "session_id": request.session_id,
                "context": request.context,
            }
            values = standard | {"trial_id": request.trial_id}
            reply = await self._http.post_json(
                fill_url(config.url, values),
                standard if config.body is None else fill_body(config.body, values),
                headers={name: fill_header(value, values) for name, value in config.headers.items()},
            )
            return read_reply(config.format, parse_reply(reply))

        return await converse(request, say)
