import re
import shlex
import subprocess
import sys
import zipfile

import pytest
import yaml

from evald.command_line.commands.init import SKILLS
from evald.config.case import CaseConfig
from tests.support.needs import ROOT
from tests.support.servers import answer
from tests.support.workspace import case

NAMES = ["create-evals", "eval-and-improve", "improve-agent"]


def text_of(name):
    return (SKILLS / name / "SKILL.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", NAMES)
def test_a_skill_has_valid_front_matter_and_valid_examples(name):
    before, front, body = text_of(name).split("---\n", 2)
    about = yaml.safe_load(front)

    assert (before, list(about), about["name"]) == ("", ["name", "description"], name)
    assert 0 < len(about["description"]) <= 1024
    for block in re.findall(r"```yaml\n(.*?)```", body, re.S):
        assert all(CaseConfig.model_validate(each).checks for each in yaml.safe_load(block)["cases"])


def test_every_command_that_a_skill_mentions_works(workspace, new_server):
    workspace.configure(new_server(answer("ok", "t")).url)
    workspace.suite([case("a", tags=["probe"])])
    values = {"SUITE": "suite", "CASE": "a", "OLD_RUN": workspace.run().run.id, "RUN": workspace.run().run.id}
    mentions = (re.findall(r"(?:^|`)evald ([^`\n]+)", text_of(name), re.M) for name in NAMES)
    commands = list(dict.fromkeys(command for found in mentions for command in found))

    assert {command.split()[0] for command in commands} >= {"run", "validate", "triage", "compare", "suggest", "audit"}
    for command in commands:
        done = workspace.evald(*(values.get(word, word) for word in shlex.split(command)))
        assert done.returncode == 0, (command, done.stdout, done.stderr)


def test_init_writes_the_skills_beside_a_new_project(workspace):
    assert workspace.evald("init", "--skills").returncode == 0

    assert list(workspace.load().suites) == ["calculator"]
    for folder in (".claude", ".agents"):
        assert sorted(file.parent.name for file in workspace.folder.glob(f"{folder}/skills/*/SKILL.md")) == NAMES


def test_in_an_existing_project_init_adds_only_the_missing_skills(workspace):
    config = workspace.write("config/evald.yaml", "version: 1")
    mine = workspace.write(".claude/skills/create-evals/SKILL.md", "Mine")

    assert workspace.evald("init").returncode == 2
    done = workspace.evald("init", "--skills")

    assert (done.returncode, done.stdout.count("Wrote"), done.stdout.count("Kept")) == (0, 5, 1)
    assert (mine.read_text(), config.read_text(), list(config.parent.iterdir())) == ("Mine", "version: 1", [config])


def test_the_wheel_holds_the_skills(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {f"evald/command_line/skills/{name}/SKILL.md" for name in NAMES} <= set(wheel.namelist())
