"""Imports the user's code, and finds out what its functions take."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def import_object(reference: str) -> Any:
    """The object that `module:name` refers to."""
    module, _, name = reference.partition(":")
    return functools.reduce(getattr, name.split("."), importlib.import_module(module))


def named_arguments(function: Any, offered: dict[str, Any]) -> dict[str, Any]:
    """Those of the offered arguments that the function has a parameter for, or all of them if it takes `**`."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind == inspect.Parameter.VAR_KEYWORD for parameter in parameters.values()):
        return offered
    return {name: offered[name] for name in parameters if name in offered}


def import_file(file: str) -> ModuleType:
    """Import a file as `python -m` would from its project's root, so that relative imports work too."""
    path = Path(file).resolve()
    root = path.parent.parent
    while (root / "__init__.py").exists() and root != root.parent:
        root = root.parent
    if str(root) not in sys.path:
        sys.path.insert(1, str(root))
    name = ".".join(path.with_suffix("").relative_to(root).parts)
    if (path.parent / "__init__.py").exists():
        importlib.import_module(name.rpartition(".")[0])
        if name in sys.modules:  # The package imported it.
            return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
