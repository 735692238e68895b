"""The commands that end by themselves, from each package."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from harness import ALLOWED, FORBIDDEN, ROOT, Installation, built

each_package = pytest.mark.parametrize("installed", ["npm", "npx", "wheel"], indirect=True)


@each_package
def test_check_keeps_its_exit_codes(installed: Installation, tmp_path: Path) -> None:
    file = tmp_path / "a $file's name.sql"
    missing = installed.run("check", file)
    assert missing.returncode == 2
    assert file.name in missing.stderr

    file.write_text(ALLOWED)
    assert installed.run("check", file).returncode == 0

    file.write_text(FORBIDDEN)
    found = installed.run("check", file)
    assert found.returncode == 1
    assert "drop-object" in found.stdout


@each_package
def test_more_than_a_pipe_holds_goes_from_stdin_to_stdout(installed: Installation) -> None:
    kept = ALLOWED * 5000
    fixed = installed.run("check", "--fix", "-", stdin=FORBIDDEN + kept)
    assert fixed.returncode == 0
    assert fixed.stdout == kept


def test_the_version_is_the_crates(wheel: Installation) -> None:
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["version"]
    assert wheel.run("--version").stdout == f"realtime-guard {version}\n"
    assert built(f"*-{version}[-.]*") == built("*")


@pytest.mark.parametrize(
    ("line", "expected"),
    [("realtime-guard do", "doctor"), ("realtime-guard check --uns", "--unsafe-fixes")],
)
def test_bash_completes_commands_and_flags(wheel: Installation, line: str, expected: str) -> None:
    press_tab = """
        COMP_WORDS=("$@")
        COMP_CWORD=$(($# - 1))
        [[ $(complete -p "$1") =~ -F\\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" "$1" "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[@]}"
    """
    script = wheel.run("completions", "bash").stdout + press_tab
    offered = subprocess.check_output(["bash", "-s", *line.split()], input=script, text=True)
    assert offered.split() == [expected]


def test_the_launcher_names_an_unsupported_platform(npm: Installation) -> None:
    pretend = "data:text/javascript,Object.defineProperty(process,'platform',{value:'win32'})"
    command = ["node", "--import", pretend, *npm.command]
    result = Installation(command, npm.directory, npm.environment).run("--version")
    assert result.returncode == 2
    assert "has no binary for win32-" in result.stderr


def test_the_launcher_names_a_missing_package(npm: Installation, tmp_path: Path) -> None:
    shutil.copytree(npm.directory / "node_modules/realtime-guard", tmp_path / "alone")
    result = Installation([tmp_path / "alone/launcher.js"], tmp_path, npm.environment).run("-V")
    assert result.returncode == 2
    assert "which holds the binary, is not installed" in result.stderr


def test_the_documented_pre_commit_hook_runs_the_wheel(
    environment: dict[str, str], tmp_path: Path
) -> None:
    blocks = (ROOT / "docs/check.md").read_text().split("```")
    [example] = [block for block in blocks if "repo: local" in block]
    config = yaml.safe_load(example.removeprefix("yaml"))
    config["repos"][0]["hooks"][0]["additional_dependencies"] = [os.fspath(*built("*.whl"))]
    project = tmp_path / "project"
    migration = project / "supabase/migrations/1.sql"
    migration.parent.mkdir(parents=True)
    (project / ".pre-commit-config.yaml").write_text(yaml.dump(config))
    subprocess.run(["git", "init", "-q", project], check=True)
    pre_commit = Installation(
        [sys.executable, "-m", "pre_commit", "run", "--files", migration],
        project,
        environment | {"PRE_COMMIT_HOME": str(tmp_path / "cache")},
    )

    migration.write_text(FORBIDDEN)
    found = pre_commit.run()
    assert found.returncode == 1
    assert "drop-object" in found.stdout

    migration.write_text(ALLOWED)
    assert "Passed" in pre_commit.run().stdout
