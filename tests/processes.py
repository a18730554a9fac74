"""Runs the installed command."""

import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

COMMAND = [sys.executable, "-m", "rootrule"]


def _environment(extra):
    own = {name: value for name, value in os.environ.items() if not name.startswith("ROOTRULE_")}
    return own | {name: str(value) for name, value in extra.items()}


def run(*arguments, **environment):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=_environment(environment),
        timeout=300,
    )


@contextmanager
def serving(role, store, **environment):
    """Yields the address of a server on a free port, and checks that it stops cleanly."""
    command = [*COMMAND, "serve", role, "--store", str(store), f"--{role}-port", "0"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=_environment(environment)
    ) as process:
        try:
            yield re.search(r"127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()
    assert process.returncode == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, seconds=30):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
