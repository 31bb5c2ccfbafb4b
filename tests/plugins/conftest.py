import os
import re
import subprocess
import sys
import textwrap

import pytest

from tests.support.needs import ROOT


def blocks(language):
    """The code blocks of the page on plugins."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.DOTALL)


def use(workspace, site):
    paths = [str(site), *filter(None, [workspace.env.get("PYTHONPATH")])]
    workspace.env["PYTHONPATH"] = os.pathsep.join(paths)


@pytest.fixture(scope="session")
def documented_package(tmp_path_factory):
    """The folder that pip has installed the docs' package in."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "pyproject.toml").write_text(blocks("toml")[0])
    (source / "evald_extras.py").write_text("\n\n".join(blocks("python")))
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *offline, "--target", site, source], check=True)
    return site


@pytest.fixture
def extended(workspace, documented_package):
    """A workspace with the docs' package, config and suite."""
    use(workspace, documented_package)
    config, suite = blocks("yaml")
    workspace.write("config/evald.yaml", config)
    workspace.write("config/suites/suite.yaml", suite)
    return workspace


@pytest.fixture
def install(workspace):
    """Lays a package out as an installer does, which is quicker than building it."""

    def lay_out(code, **groups):
        workspace.write("site/mine.py", "from evald import *\n" + textwrap.dedent(code))
        workspace.write("site/mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
        entries = "".join(f"[evald.{group}]\n{entry}\n" for group, entry in groups.items())
        workspace.write("site/mine-1.dist-info/entry_points.txt", entries)
        use(workspace, workspace.folder / "site")

    return lay_out
