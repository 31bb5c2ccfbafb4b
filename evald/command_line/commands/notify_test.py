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
    from evald.channels import send
    from evald.clock import utc_now
    from evald.config.load import load_project
    from evald.errors import EvaldError, NoVerdict
    from evald.redact import printable
    from evald.suggestions import did_you_mean
    from evald.transport.http import HttpClient
    from evald.transport.retry import with_retries

    settings = start()
    project = load_project(settings.config, cases_of=())
    places = {channel.name: index for index, channel in enumerate(project.channels)}
    if not places:
        raise EvaldError("There are no channels. Add one under `notify` in evald.yaml.")
    if unknown := [name for name in names if name not in places]:
        raise EvaldError(f"There is no channel named `{unknown[0]}`. {did_you_mean(unknown[0], places)}")
    chosen = [places[name] for name in dict.fromkeys(names or places)]
    project.require(*(("notify", index) for index in chosen))
    event = test_event(NotifyContext(project.channels, settings.url), utc_now())

    async def try_channel(http: HttpClient, index: int) -> bool:
        channel, delivery_id, fault = project.channels[index], f"msg_{uuid.uuid4().hex}", None

        async def attempt() -> None:
            await send(http, channel, event, delivery_id=delivery_id, now=utc_now())

        try:
            # A hiccup between PagerDuty's trigger and its resolve must not leave the test's page open.
            await with_retries(attempt, attempts=3, backoff_seconds=0.2, longest_wait=30)
        except NoVerdict as error:
            fault = error
        click.echo(printable(f"{channel.name} ({channel.type}): {f'failed: {fault}' if fault else 'delivered'}"))
        return fault is None

    async def try_all() -> bool:
        async with HttpClient() as http:
            return all(await asyncio.gather(*(try_channel(http, index) for index in chosen)))

    click.get_current_context().exit(0 if asyncio.run(try_all()) else 1)
