import ast
import importlib
import subprocess
import sys
import textwrap

import pytest

import evald
from tests.support.needs import ROOT


def python(script, *arguments):
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script), *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_importing_evald_or_its_case_loads_no_other_package():
    loaded = python("""
        import sys
        before = set(sys.modules)
        from evald import Case, JudgeMode, cli
        print(*{name.partition(".")[0] for name in set(sys.modules) - before} - set(sys.stdlib_module_names))
    """)

    assert loaded.split() == ["evald"]


def test_a_call_prints_nothing_leaves_logging_alone_and_imports_neither_library(tmp_path, model_url):
    script = """
        import logging, sys, structlog
        from evald import *

        judge = AgentAsJudgeEval('Mentions "4"', model=JudgeConfig(model="m", url=sys.argv[1]), db=sys.argv[2])
        judge.run(input="2+2?", output="4").assert_passed()
        assert (logging.root.handlers, logging.root.level, structlog.is_configured()) == ([], logging.WARNING, False)
        assert not {"agno", "upsonic"} & set(sys.modules)
    """

    assert python(script, model_url, f"sqlite:///{tmp_path}/evald.db") == ""


def test_cli_stays_callable_once_the_commands_are_imported(capsys):
    import evald.command_line.main

    assert evald.cli([], argv=[]) == 2
    assert "No cases selected" in capsys.readouterr().err
    assert evald.command_line.main.cli.name == "cli"


def test_the_stub_types_the_very_names_that_are_exported():
    stub = ast.parse((ROOT / "evald/__init__.pyi").read_text()).body
    homes = {alias.name: node.module for node in stub if isinstance(node, ast.ImportFrom) for alias in node.names}

    assert set(homes) == set(ast.literal_eval(stub[-1].value)) == set(evald.__all__)
    assert all(getattr(evald, name) is getattr(importlib.import_module(home), name) for name, home in homes.items())


def test_an_eval_that_evald_lacks_names_what_to_use():
    with pytest.raises(ImportError, match="max_seconds"):
        from evald import PerformanceEval  # noqa: F401
