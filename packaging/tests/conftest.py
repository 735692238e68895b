"""Installs what `make packages` built, outside the checkout and with no Rust on the PATH."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import ROOT, Installation, built


@pytest.fixture(scope="session")
def environment(tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    programs = tmp_path_factory.mktemp("programs")
    for name in ["bash", "dirname", "git", "node", "npm", "npx", "sh"]:
        found = shutil.which(name)
        assert found, f"{name} is not on the PATH"
        (programs / name).symlink_to(found)
    return {**os.environ, "PATH": str(programs)}


@pytest.fixture(scope="session")
def npm(tmp_path_factory: pytest.TempPathFactory, environment: dict[str, str]) -> Installation:
    project = tmp_path_factory.mktemp("npm")
    (project / "package.json").write_text("{}")
    install = ["npm", "install", "--offline", "--no-save", *built("*.tgz")]
    subprocess.run(install, cwd=project, env=environment, check=True)
    return Installation([project / "node_modules/.bin/realtime-guard"], project, environment)


@pytest.fixture(scope="session")
def npx(npm: Installation) -> Installation:
    # bash, which is macOS's sh, replaces itself with the command. npx's signals then reach it.
    command = ["npx", "--offline", "--script-shell=bash", "realtime-guard"]
    return Installation(command, npm.directory, npm.environment)


@pytest.fixture(scope="session")
def wheel(tmp_path_factory: pytest.TempPathFactory, environment: dict[str, str]) -> Installation:
    home = tmp_path_factory.mktemp("pipx")
    places = {"PIPX_HOME": home, "PIPX_BIN_DIR": home / "bin", "PIPX_MAN_DIR": home / "man"}
    install = [sys.executable, "-m", "pipx", "install", *built("*.whl")]
    subprocess.run(install, cwd=home, env=environment | places, check=True)
    return Installation([home / "bin/realtime-guard"], home, environment)


@pytest.fixture
def installed(request: pytest.FixtureRequest) -> Installation:
    """The installation that the test's parameter names."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def postgres() -> Iterator[str]:
    """The socket directory of a server that has Realtime's schema."""
    programs = Path(subprocess.check_output([ROOT / "scripts/find-postgres"], text=True).strip())
    # Postgres refuses to run as root.
    user = "nobody" if os.getuid() == 0 else os.getuid()
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        shutil.chown(home, user)

        def run(program: str, *arguments: str) -> None:
            subprocess.run([programs / program, *arguments], cwd=home, user=user, check=True)

        run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-c listen_addresses= -p 5432 -k {home}"
        run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)
        try:
            psql = [programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1"]
            login = f"host={home} port=5432 user=postgres"
            schema = ROOT / "tests/fixtures/realtime-schema.sql"
            subprocess.run([*psql, "-f", schema, login], check=True)
            yield home
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
