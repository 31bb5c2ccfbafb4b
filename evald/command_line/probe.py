"""What `evald probe` does."""

from evald.analysis.probe.probing import Prober, new_number
from evald.analysis.probe.talk import Talker
from evald.command_line.common import print_json
from evald.command_line.interrupts import run_until_stopped
from evald.config.load_target import load_target, target_at
from evald.config.settings import Settings
from evald.records.probes import Probe
from evald.redact import sanitize_value
from evald.report.probe import print_probe
from evald.report.text import new_console
from evald.targets.client import TargetContext
from evald.transport.http import HttpClient


def probe(
    settings: Settings, name: str, *, text: str | None, context: dict[str, str], timeout: float, as_json: bool
) -> Probe:
    """Probe the target, and print and return the findings."""
    named = load_target(settings.config, name) if ":" not in name else target_at(name)
    folder = settings.config.absolute().parent

    async def work() -> Probe:
        async with HttpClient() as http:
            prober = Prober(
                named=named,
                context=TargetContext(http=http, config_folder=folder, suite_folder=folder),
                talker=Talker(context=dict(context), timeout_seconds=timeout),
                input=text,
                number=new_number(),
            )
            return await prober.probe()

    found = run_until_stopped(work)
    if ":" in name and found.output is not None and found.config is None:
        found = found.model_copy(update={"config": sanitize_value(named.written)})
    if as_json:
        print_json(found.to_json())
    else:
        print_probe(new_console(), named.name, found)
    return found
