"""Reads what each config key is for, from the docstring under its field.

pydantic's `use_attribute_docstrings` does this too, but when each model is imported, which slows every command.
"""

import ast
import functools
import inspect
import textwrap
from itertools import pairwise

from pydantic import BaseModel


@functools.cache
def _field_docstrings(cls: type) -> dict[str, str]:
    try:
        source = inspect.getsource(cls)
        body = ast.parse(textwrap.dedent(source)).body
    except (OSError, TypeError, SyntaxError):
        # A class that was made at run time, or installed without its source.
        return {}
    docstrings = {}
    for statements in pairwise(getattr(body[0], "body", ())):
        match statements:
            case (ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text)))):
                docstrings[name] = inspect.cleandoc(text)
    return docstrings


def key_descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The description of each of the model's keys that has one. `Field(description=...)` comes first."""
    docstrings: dict[str, str] = {}
    for cls in reversed(model.__mro__):
        docstrings |= _field_docstrings(cls)
    descriptions = {}
    for name, field in model.model_fields.items():
        if description := field.description or docstrings.get(name):
            descriptions[field.alias or name] = description
    return descriptions
