"""What the tests of the packages share."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ALLOWED = "create table todos (id int);\n"
FORBIDDEN = "drop table realtime.messages;\n"
PATIENCE_SECONDS = 60


def built(pattern: str) -> list[Path]:
    packages = sorted((ROOT / "target/packages").glob(pattern))
    assert packages, f"no {pattern} in target/packages; run make test-packages"
    return packages


def eventually(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


@dataclass
class Installation:
    command: list[str | Path]
    directory: Path
    environment: dict[str, str]

    def run(self, *arguments: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self.command, *arguments],
            cwd=self.directory,
            env=self.environment,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
