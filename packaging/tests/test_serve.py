"""`serve` from each package, in front of a real Postgres."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from harness import FORBIDDEN, PATIENCE_SECONDS, Installation, eventually

# Longer than the launcher's ECHO_MS.
ECHO_SECONDS = 1


@dataclass
class Guard:
    process: subprocess.Popen[bytes]
    config: Path
    log: Path

    def wait_for_log(self, text: str) -> None:
        eventually(repr(text), lambda: text in self.log.read_text())

    def connect(self) -> psycopg.Connection:
        [port] = re.findall(r" listen=127.0.0.1:(\d+)", self.log.read_text())
        return psycopg.connect(host="127.0.0.1", port=port, user="postgres")

    def processes(self) -> list[int]:
        """The binary and whatever launched it: all that have the config file as an argument."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if bytes(self.config) in (process / "cmdline").read_bytes():
                    found.append(int(process.name))
        return found


@pytest.fixture
def guard(installed: Installation, postgres: str, tmp_path: Path) -> Iterator[Guard]:
    config = tmp_path / "guard.toml"
    config.write_text("")
    log = tmp_path / "log"
    addresses = ["--upstream", postgres, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]
    with log.open("w") as output:
        process = subprocess.Popen(
            [*installed.command, "serve", "--config", config, *addresses],
            cwd=installed.directory,
            env=installed.environment,
            stderr=output,
            start_new_session=True,
        )
    guard = Guard(process, config, log)
    try:
        guard.wait_for_log("upstream=")
        yield guard
    finally:
        print(log.read_text())
        for pid in guard.processes():
            os.kill(pid, signal.SIGKILL)
        process.wait()


@pytest.mark.parametrize("installed", ["npm", "wheel"], indirect=True)
def test_it_refuses_reloads_and_stops(guard: Guard) -> None:
    with guard.connect() as client, pytest.raises(psycopg.errors.InsufficientPrivilege):
        client.execute(FORBIDDEN)

    guard.config.write_text('mode = "audit"')
    guard.process.send_signal(signal.SIGHUP)
    guard.wait_for_log("reloaded")
    with guard.connect() as client:
        assert client.execute(FORBIDDEN).statusmessage == "DROP TABLE"
        client.rollback()

    assert guard.processes()
    guard.process.terminate()
    assert guard.process.wait(PATIENCE_SECONDS) == 0
    assert guard.processes() == []
    assert guard.log.read_text().count("reloaded") == 1


@pytest.mark.parametrize("installed", ["npm", "npx"], indirect=True)
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_lets_a_transaction_finish(
    guard: Guard, stop: signal.Signals
) -> None:
    with guard.connect() as client:
        client.execute("select 1")
        os.killpg(guard.process.pid, stop)
        guard.wait_for_log("shutting down")
        # A second signal would cancel this.
        client.execute("select pg_sleep(%s)", [ECHO_SECONDS])
    eventually("every process to end", lambda: not guard.processes())


@pytest.mark.parametrize("installed", ["npm"], indirect=True)
def test_an_echo_is_dropped_but_a_second_signal_ends_the_draining(guard: Guard) -> None:
    guard.config.write_text('drain_timeout = "1h"')
    guard.process.send_signal(signal.SIGHUP)
    guard.wait_for_log("reloaded")
    client = guard.connect()
    client.execute("select 1")
    guard.process.send_signal(signal.SIGINT)
    # Apart, or the kernel would make one signal of the two.
    time.sleep(0.02)
    guard.process.send_signal(signal.SIGINT)
    guard.wait_for_log("shutting down")
    client.execute("select pg_sleep(%s)", [ECHO_SECONDS])

    guard.process.send_signal(signal.SIGINT)
    assert guard.process.wait(PATIENCE_SECONDS) == 0
    with pytest.raises(psycopg.OperationalError):
        client.commit()


@pytest.mark.parametrize("installed", ["npm"], indirect=True)
def test_the_launcher_dies_of_the_signal_that_killed_the_binary(guard: Guard) -> None:
    [binary] = set(guard.processes()) - {guard.process.pid}
    os.kill(binary, signal.SIGKILL)
    assert guard.process.wait(PATIENCE_SECONDS) == -signal.SIGKILL
