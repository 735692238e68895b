"""The step of action.yml, run as GitHub's runner documents it."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from harness import ALLOWED, FORBIDDEN, ROOT, Installation

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def run_action(
    workspace: Path, path: str = os.environ["PATH"], **given: str
) -> subprocess.CompletedProcess[str]:
    inputs = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()} | given
    [step] = ACTION["runs"]["steps"]

    def expand(text: str) -> str:
        return re.sub(r"\$\{\{ inputs\.(\w+) \}\}", lambda match: inputs[match[1]], text)

    variables = {name: expand(value) for name, value in step["env"].items()}
    environment = {**os.environ, **variables, "PATH": path, "GITHUB_ACTION_PATH": str(ROOT)}
    shell = [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c"]
    return Installation(shell, workspace, environment).run(expand(step["run"]))


def test_it_annotates_supabases_migrations_by_default(tmp_path: Path) -> None:
    assert run_action(tmp_path).returncode == 2

    migration = tmp_path / "supabase/migrations/1.sql"
    migration.parent.mkdir(parents=True)
    migration.write_text(ALLOWED)
    assert run_action(tmp_path).returncode == 0

    migration.write_text(ALLOWED + FORBIDDEN)
    found = run_action(tmp_path)
    assert found.returncode == 1
    assert found.stdout.startswith("::error file=supabase/migrations/1.sql,line=2,")


def test_it_takes_lists_and_a_config_file(tmp_path: Path) -> None:
    for name in ["old 1.sql", "b.sql", "c.sql", "new.sql"]:
        (tmp_path / name).write_text(FORBIDDEN)
    (tmp_path / "the policy.toml").write_text('exclude = ["c.sql"]')
    found = run_action(
        tmp_path,
        paths="old 1.sql\r\n\n  b.sql \nc.sql\nnew.sql\n",
        exclude="old *\nb.sql",
        config="the policy.toml",
    )
    assert re.findall(r"^::error file=([^,]*)", found.stdout, re.MULTILINE) == ["new.sql"]


@pytest.mark.parametrize("name", ["$(touch ran)", "'; touch ran; '", '"; touch ran; "', "--fix"])
def test_an_input_is_only_a_name(tmp_path: Path, name: str) -> None:
    (tmp_path / name).write_text(FORBIDDEN)
    assert run_action(tmp_path, paths=name).returncode == 1
    assert run_action(tmp_path, paths=name, exclude=name).returncode == 0
    assert os.listdir(tmp_path) == [name]


def test_no_paths_is_a_failure(tmp_path: Path) -> None:
    assert run_action(tmp_path, paths="\n").returncode == 2


def test_an_installed_program_needs_no_rust(wheel: Installation, tmp_path: Path) -> None:
    (tmp_path / "1.sql").write_text(FORBIDDEN)
    [program] = wheel.command
    found = run_action(tmp_path, wheel.environment["PATH"], paths="1.sql", program=str(program))
    assert found.stdout.startswith("::error file=1.sql,line=1,")
