"""evald as users get it: built, installed outside the checkout, and started from nothing."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from evald import __version__
from tests.support.needs import ROOT, program

STARTER_FILES = ["evald.yaml", "example_agent.py", "suites/calculator.yaml"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install_passes_its_own_smoke_cases(tmp_path, source):
    copy, environment, project = tmp_path / "copy", tmp_path / "environment", tmp_path / "project"
    shutil.copytree(ROOT / "evald", copy / "evald", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    pip = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    if source == "git":
        git = (
            program("git"),
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "commit.gpgsign=false",
        )
        for step in (["init"], ["add", "."], ["commit", "-m", "All"]):
            run(*git, *step, cwd=copy)
        package = f"git+{copy.as_uri()}"
    else:
        run(*pip, "wheel", *offline, copy, cwd=tmp_path)
        (package,) = tmp_path.glob("evald-*.whl")
    venv.create(environment, symlinks=True)
    # The dependencies are borrowed, so that the test needs no network. evald itself is not: its hook isn't read.
    (site,) = environment.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = environment / "bin/python"
    run(python, *pip[1:], "install", *offline, "--ignore-installed", package, cwd=tmp_path)
    project.mkdir()

    run(environment / "bin/evald", "init", cwd=project)

    assert "PASS 2/2 passed" in run(environment / "bin/evald", "run", "--tag", "smoke", cwd=project)
    assert run(python, "-m", "evald", "--version", cwd=project) == f"evald {__version__}\n"
    assert Path(run(python, "-c", "import evald; print(evald.__file__)", cwd=project)).is_relative_to(site)


def test_init_writes_the_repositorys_own_example_and_never_overwrites(workspace):
    assert workspace.evald("init").returncode == 0
    assert all(
        (workspace.folder / "config" / f).read_text() == (ROOT / "config" / f).read_text() for f in STARTER_FILES
    )

    edited = workspace.write("config/evald.yaml", "# mine")
    again = workspace.evald("init")

    assert (again.returncode, edited.read_text()) == (2, "# mine")


def test_the_example_notices_a_broken_tool(workspace):
    workspace.evald("init")
    agent = workspace.folder / "config/example_agent.py"
    agent.write_text(agent.read_text().replace("a * b", "a + b"))

    status, report = workspace.report()

    assert status == 1
    assert [each["name"] for each in report["cases"] if not each["passed"]] == ["two_steps"]
