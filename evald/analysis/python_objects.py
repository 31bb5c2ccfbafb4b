"""Imports the `object` of each `python` target, to warn of one that evald can't run. No agent is asked anything."""

import asyncio
from collections import defaultdict
from pathlib import Path

from evald.config.faults import ConfigFault
from evald.config.load import ProjectLoader
from evald.config.load_suite import LoadContext
from evald.config.yaml_file import line_of, load_yaml
from evald.errors import EvaldError
from evald.subprocesses.process import Child
from evald.targets.python import PythonTarget

# For all targets together. It is enough to import a large framework.
IMPORT_SECONDS = 15
MAX_IMPORTS_AT_ONCE = 4
# The errors with which an import says that the name is wrong, as against failing in the user's own code.
NOT_FOUND = ("ModuleNotFoundError", "AttributeError: module")

Finding = tuple[str, str]


def _from_failed_load(error: EvaldError) -> Finding:
    reason = str(error).removeprefix("the import failed: ")
    if reason.startswith("TypeError: it is "):
        problem, _, advice = reason.removeprefix("TypeError: ").partition(". ")
        return f"can't be a target: {problem}", f"{advice}."
    if reason.startswith(NOT_FOUND):
        advice = "Check its spelling, the target's `path`, and that its `python` has the agent's packages."
    else:
        advice = "Every case of this target is an error until the import works; `env` gives it variables."
    return f"can't be imported: {reason}", advice


async def _inspect(target: PythonTarget, folder: Path) -> Finding | None:
    code = target.code_location(folder)
    load = {"object": target.object}
    try:
        child = await Child.start(python=code.python, paths=[code.folder, Path.cwd()], load=load, env=target.env)
        try:
            doubt = await child.call("doubt")
        finally:
            await child.kill()
    except EvaldError as error:
        return _from_failed_load(error)
    if doubt is None:
        return None
    problem, _, advice = doubt.partition(". ")
    return f"may not be what you mean: {problem}", f"{advice}."


async def _inspect_all(targets: list[PythonTarget], folder: Path) -> list[Finding | None]:
    slots = asyncio.Semaphore(MAX_IMPORTS_AT_ONCE)

    async def in_time(target: PythonTarget) -> Finding | None:
        try:
            async with asyncio.timeout(IMPORT_SECONDS), slots:
                return await _inspect(target, folder)
        except TimeoutError:
            return f"wasn't checked, as it wasn't imported within {IMPORT_SECONDS} s", "`evald probe` waits longer."

    return await asyncio.gather(*map(in_time, targets))


def object_warnings(config: Path) -> list[ConfigFault]:
    """A warning for each object that can't be imported or is of no known kind. The config must be valid.

    None is a fault, because a config may be checked on a machine that lacks the agent's code.
    """
    file = config.absolute()
    loaded = LoadContext()
    ProjectLoader(file, loaded).environments()
    targets: dict[str, PythonTarget] = {}
    # Several environments often name one object.
    places: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for environment, by_name in loaded.targets.items():
        for name, target in by_name.items():
            if isinstance(target, PythonTarget):
                key = repr((target.object, target.path, target.python, sorted(target.env.items())))
                targets[key] = target
                places[key].append((environment, name))
    if not targets:
        return []
    findings = asyncio.run(_inspect_all(list(targets.values()), file.parent))
    document = load_yaml(file, [])
    return [
        ConfigFault(
            file,
            line_of(document, ("environments", environment, "targets", name, "object")),
            f"target `{name}`: `{targets[key].object}` {finding[0]}",
            finding[1],
        )
        for key, finding in zip(targets, findings, strict=True)
        if finding
        for environment, name in places[key]
    ]
