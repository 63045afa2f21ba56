"""Every test gets a scratch HOME and store, and a default gate of its own."""

import os
import random
import struct
import time

import pytest

from tidegate._gate import default_gate


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("TIDEGATE_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TIDEGATE_HOME", str(tmp_path / "store"))
    monkeypatch.chdir(tmp_path)
    default_gate.cache_clear()


@pytest.fixture(scope="session")
def log():
    return "".join("error: it broke\n" if n == 30_000 else f"step {n} ok\n" for n in range(1, 50_001))


@pytest.fixture(scope="session")
def png():
    """The header of an image of 1,500 by 1,000 pixels, which costs 2,000 tokens, and much noise."""
    return (
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
        + struct.pack(">II", 1500, 1000)
        + random.Random(1).randbytes(200_000)
    )


class Sleeper:
    """A command whose child holds a FIFO open, which shows when it has started and when it is gone."""

    command = "(trap '' TERM; echo up; exec sleep 600) >alive & wait"

    def __init__(self):
        os.mkfifo("alive")
        self.fifo = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)

    def read(self):
        try:
            return os.read(self.fifo, 100)
        except BlockingIOError:
            return None

    def wait_until_up(self):
        deadline = time.monotonic() + 60
        while not self.read():
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def is_gone(self):
        return self.read() == b""


@pytest.fixture
def sleeper(scratch):
    sleeper = Sleeper()
    yield sleeper
    os.close(sleeper.fifo)
