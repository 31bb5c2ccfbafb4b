"""The keys of each type of channel, and which events it wants."""

from typing import Annotated

from pydantic import AfterValidator, field_validator

from evald.fields import (
    ConfigModel,
    Headers,
    InvalidValue,
    Name,
    NameList,
    Names,
    Seconds,
    Secret,
    not_blank,
)
from evald.records.incidents import EventType


class Channel(ConfigModel):
    name: Name
    type: str
    url: str
    suites: Names | None = None
    events: Annotated[tuple[EventType, ...], NameList] | None = None
    remind_seconds: Seconds = 86400

    def default_events_include(self, event: EventType) -> bool:
        # Removing a case is its owner's own doing, and no news to them.
        return event != "cases.removed"

    def wants(self, event: EventType, suite: str | None) -> bool:
        if suite is not None and self.suites is not None and suite not in self.suites:
            return False
        return self.default_events_include(event) if self.events is None else event in self.events


class WebhookConfig(Channel):
    secret: Secret | None = None
    headers: Headers | None = None

    @field_validator("secret")
    @classmethod
    def _is_a_signing_key(cls, secret: str | None) -> str | None:
        from standardwebhooks import Webhook

        try:
            if secret and "${" not in secret:
                Webhook(secret)
        except Exception:
            suggestion = "Make one with: echo whsec_$(openssl rand -base64 32)"
            raise InvalidValue("isn't base64, which Standard Webhooks requires", suggestion) from None
        return secret


class PagerDutyConfig(Channel):
    url: str = "https://events.pagerduty.com/v2/enqueue"
    routing_key: Annotated[Secret, AfterValidator(not_blank)]

    def default_events_include(self, event: EventType) -> bool:
        # An open page is its own reminder, and these two have nothing that would resolve them.
        return event not in ("cases.still_failing", "model.changed", "config.rejected")

    def wants(self, event: EventType, suite: str | None) -> bool:
        # Whatever a recovery would resolve, a removal must resolve too.
        kin: tuple[EventType, ...] = ("cases.recovered", "run.recovered") if event == "cases.removed" else ()
        return any(Channel.wants(self, each, suite) for each in (event, *kin))
