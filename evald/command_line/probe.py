"""What `evald probe` does."""

from pathlib import Path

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


def probe(
    settings: Settings,
    name: str,
    *,
    text: str | None,
    context: dict[str, str],
    timeout: float,
    python: Path | None,
    as_json: bool,
) -> Probe:
    """Probe the target, and print and return the findings."""
    is_address = ":" in name
    named = target_at(name, python) if is_address else load_target(settings.config, name)
    prober = Prober(
        named=named,
        config_folder=settings.config.absolute().parent,
        talker=Talker(context=dict(context), timeout_seconds=timeout),
        input=text,
        number=new_number(),
    )
    found = run_until_stopped(prober.probe)
    if is_address and found.output is not None:
        # The user wrote no config, so one is always shown, and evald's own first guess is no error.
        changes = {"error": None} if found.config else {"config": sanitize_value(named.written)}
        found = found.model_copy(update=changes)
    if as_json:
        print_json(found.to_json())
    else:
        print_probe(new_console(), named.name, found)
    return found
