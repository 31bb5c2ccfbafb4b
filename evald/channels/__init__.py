"""A file for each type of channel. Each turns an event into the POSTs that deliver it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from evald.channels import discord, pagerduty, slack, teams, webhook
from evald.channels.base import Channel, PagerDutyConfig, WebhookConfig
from evald.channels.post import ChannelRequest
from evald.concurrency import deadline
from evald.errors import NoVerdict, Refused
from evald.records.incidents import Event
from evald.transport.http import HttpClient

SEND_SECONDS = 10

CHANNELS: dict[str, type[Channel]] = {
    "webhook": WebhookConfig,
    "slack": Channel,
    "discord": Channel,
    "teams": Channel,
    "pagerduty": PagerDutyConfig,
}


@dataclass(frozen=True, slots=True)
class Service:
    # Gets the channel's config, the event, the delivery's id, and the time of this try.
    render: Callable[[Any, Event, str, datetime], list[ChannelRequest]]
    # How the service says that it will never take this message.
    final_statuses: Collection[int]


SERVICES = {
    "webhook": Service(webhook.render, webhook.FINAL_STATUSES),
    "slack": Service(slack.render, slack.FINAL_STATUSES),
    "discord": Service(discord.render, discord.FINAL_STATUSES),
    "teams": Service(teams.render, teams.FINAL_STATUSES),
    "pagerduty": Service(pagerduty.render, pagerduty.FINAL_STATUSES),
}


class Undeliverable(NoVerdict):
    """Trying again would only hold up the messages behind this one."""


async def send(http: HttpClient, channel: Channel, event: Event, *, delivery_id: str, now: datetime) -> None:
    """Returns once the channel has answered 2xx, and raises NoVerdict otherwise."""
    service = SERVICES[channel.type]
    try:
        async with deadline(SEND_SECONDS):
            for post in service.render(channel, event, delivery_id, now):
                headers = {"Content-Type": "application/json", **post.headers}
                await http.request("POST", post.address(channel.url), headers=headers, body=post.body)
    except Refused as refusal:
        if refusal.status in service.final_statuses:
            raise Undeliverable(str(refusal)) from None
        raise
