"""`evald notify-test`."""

import click

from evald.command_line.common import config_option, start


@click.command(short_help="Send a test message to each channel.")
@click.argument("names", nargs=-1, metavar="[CHANNEL]...")
@config_option
def command(names: tuple[str, ...]) -> None:
    """Send a test message to each CHANNEL, whatever its routing. The default is all of them."""
    import asyncio
    import uuid

    from evald.alerts.events import NotifyContext, test_event
    from evald.channels.base import Channel, DeliveryError
    from evald.channels.delivery import deliver
    from evald.clock import utc_now
    from evald.config.load import load_project
    from evald.errors import EvaldError
    from evald.redact import printable
    from evald.suggestions import did_you_mean
    from evald.transport.http import HttpClient

    settings = start()
    project = load_project(settings.config, cases_of=())
    indexes = {channel.name: index for index, channel in enumerate(project.channels)}
    if not indexes:
        raise EvaldError("There are no channels. Add one under `notify` in evald.yaml.")
    if unknown := [name for name in names if name not in indexes]:
        raise EvaldError(f"There is no channel named `{unknown[0]}`. {did_you_mean(unknown[0], indexes)}")
    chosen = [indexes[name] for name in dict.fromkeys(names or indexes)]
    project.require(*(("notify", index) for index in chosen))
    event = test_event(NotifyContext(project.channels, settings.url), utc_now())

    async def try_channel(http: HttpClient, channel: Channel) -> bool:
        label = f"{channel.name} ({channel.type})"
        try:
            # A brief fault between PagerDuty's trigger and its resolve must not leave the test's page open.
            await deliver(channel, event, http, delivery_id=f"msg_{uuid.uuid4().hex}", attempts=3)
        except DeliveryError as error:
            click.echo(printable(f"{label}: failed: {error}"))
            return False
        click.echo(printable(f"{label}: delivered"))
        return True

    async def try_all() -> bool:
        async with HttpClient() as http:
            return all(await asyncio.gather(*(try_channel(http, project.channels[index]) for index in chosen)))

    click.get_current_context().exit(0 if asyncio.run(try_all()) else 1)
