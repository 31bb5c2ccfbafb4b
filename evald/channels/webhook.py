"""The `webhook` channel."""

from pydantic import field_validator

from evald.channels.http import ChannelRequest, HttpChannel
from evald.channels.notification import Notification, json_bytes
from evald.fields import Headers, InvalidValue, Secret


class WebhookChannel(HttpChannel):
    """POSTs the event as JSON, signed as Standard Webhooks specifies."""

    secret: Secret | None = None
    """The signing key, in base64. Make one with `echo whsec_$(openssl rand -base64 32)`."""
    headers: Headers | None = None
    """More request headers."""

    @field_validator("secret")
    @classmethod
    def _is_a_signing_key(cls, secret: str | None) -> str | None:
        if not secret or "${" in secret:
            return secret
        from standardwebhooks import Webhook

        try:
            Webhook(secret)
        except Exception:
            suggestion = "Make one with: echo whsec_$(openssl rand -base64 32)"
            raise InvalidValue("isn't base64, which Standard Webhooks requires", suggestion) from None
        return secret

    def render(self, notification: Notification) -> list[ChannelRequest]:
        body = json_bytes(notification.event.to_json())
        headers = dict(self.headers or {})
        headers["webhook-id"] = notification.id
        # The time of this attempt, because receivers refuse an old one as a replay.
        headers["webhook-timestamp"] = str(int(notification.sent_at.timestamp()))
        if self.secret:
            from standardwebhooks import Webhook

            headers["webhook-signature"] = Webhook(self.secret).sign(notification.id, notification.sent_at, body)
        return [ChannelRequest(self.url, body, headers)]
