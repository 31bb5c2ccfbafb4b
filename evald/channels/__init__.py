"""The channels that deliver events, a file for each, and the registry that finds them."""

from evald.channels.base import Channel
from evald.registry import Registry

CHANNELS = Registry(
    "evald.channels",
    Channel,  # type: ignore[type-abstract]
    {
        "webhook": "evald.channels.webhook:WebhookChannel",
        "slack": "evald.channels.slack:SlackChannel",
        "discord": "evald.channels.discord:DiscordChannel",
        "teams": "evald.channels.teams:TeamsChannel",
        "pagerduty": "evald.channels.pagerduty:PagerDutyChannel",
    },
)
