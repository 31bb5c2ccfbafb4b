"""`evald init`, which writes an example project."""

from pathlib import Path

import click

from evald.command_line.common import config_option, start
from evald.command_line.new_file import write_new
from evald.errors import EvaldError

STARTER = Path(__file__).parent.parent / "starter"
SKILLS = Path(__file__).parent.parent / "skills"
# Claude Code reads the first. Codex and others that follow the Agent Skills format read the second.
SKILL_FOLDERS = (Path(".claude/skills"), Path(".agents/skills"))


def _starter_files(config: Path) -> dict[Path, Path]:
    """Where each file of the example project goes."""
    sources = sorted(file for file in STARTER.rglob("*") if file.suffix in (".yaml", ".py"))
    files = {}
    for source in sources:
        if source.name == "evald.yaml":
            files[config] = source
        else:
            files[config.parent / source.relative_to(STARTER)] = source
    return files


def _skill_files() -> dict[Path, Path]:
    """Where each skill goes."""
    sources = sorted(SKILLS.glob("*/SKILL.md"))
    return {folder / file.relative_to(SKILLS): file for folder in SKILL_FOLDERS for file in sources}


def _is_taken(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _copy(files: dict[Path, Path]) -> None:
    for path, source in files.items():
        if _is_taken(path):
            click.echo(f"Kept {path}, which exists already")
        else:
            write_new(path, source.read_bytes())
            click.echo(f"Wrote {path}")


@click.command()
@click.option("--skills", is_flag=True, help="Add skills for coding agents. In an existing project, add only those.")
@config_option
def command(skills: bool) -> None:
    """Write an example project that needs no API key. No file is ever replaced."""
    starter = _starter_files(start().config)
    existing = [str(path) for path in starter if _is_taken(path)]
    if existing and not skills:
        raise EvaldError(f"Nothing was written, because these exist already: {', '.join(existing)}.")
    if not existing:
        _copy(starter)
    if skills:
        _copy(_skill_files())
    if not existing:
        click.echo("\nTry it with `evald run --tag smoke`, then point the target at your own agent.")
    if skills:
        click.echo("\nAsk your coding agent to use create-evals, improve-agent or eval-and-improve.")
