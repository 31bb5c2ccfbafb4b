"""The entry point of the `evald` command."""

import atexit
import gc
import importlib
import io
import pkgutil
import sys
from typing import Any

import click

from evald import __version__
from evald.command_line import commands
from evald.command_line.common import config_option
from evald.errors import EvaldError
from evald.redact import printable


class Commands(click.Group):
    """Finds the commands in the `commands` package, and turns an EvaldError into a message and exit status 2."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module_name = cmd_name.replace("-", "_")
        module = importlib.import_module(f"{commands.__name__}.{module_name}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EvaldError as error:
            click.echo(printable(str(error)), err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="evald %(version)s")
@config_option
def cli() -> None:
    """Guard LLM agents against regressions.

    Start with `evald init`, then `evald run`. Exit status: 0 all passed or flaky; 1 a case failed or errored;
    2 bad usage, bad config or nothing selected.
    """


def main() -> None:
    """Set the process up, and run the command line."""
    # Imports and cases make many objects that live to the end. At Python's defaults, collecting
    # would walk over them again and again, and once more on the way out.
    gc.set_threshold(50_000, 100, 10)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    cli(prog_name="evald")
