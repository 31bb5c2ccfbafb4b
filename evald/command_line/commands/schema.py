"""`evald schema`."""

from typing import Literal

import click

from evald.command_line.common import print_json


@click.command(short_help="Print the JSON Schema of the config, for editors.")
@click.argument("kind", required=False, type=click.Choice(["config", "suite", "case"], case_sensitive=False))
def command(kind: Literal["config", "suite", "case"] | None) -> None:
    """Print a JSON Schema that describes every key, including those of installed plugins.

    With no argument it fits both evald.yaml and a suite's file. `config`, `suite` or `case` gives that of one alone.
    """
    from evald.config.json_schema import json_schema

    print_json(json_schema(kind))
