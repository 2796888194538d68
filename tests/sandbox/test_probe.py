"""A back end that leaks anything is not used."""

import os
import sys

import pytest
from support.shop import refused

from sol_kernel.sandbox.probe import find_sandbox

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it stands in for bubblewrap")

LEAKS = [
    "truncation",
    "truncation on opening",
    "network",
    "datagram",
    "socket",
    "abstract socket",
    "change of mode",
    "change of times",
    "read of a process's environment",
]
UNCONFINED = '#!/bin/sh\ncd "$(dirname "$0")"; while [ "$1" != -- ]; do shift; done; shift; exec "$@"\n'


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Returns a function that puts a script first on PATH, as `bwrap`."""

    def install(script):
        (tmp_path / "bwrap").write_text(script)
        (tmp_path / "bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    return install


async def test_the_probe_finds_each_leak(stand_in, tmp_path):
    stand_in(UNCONFINED)
    with refused("no-sandbox", f"did not stop an outside read, write, {', '.join(LEAKS)}"):
        await find_sandbox("bubblewrap", tmp_path / "cache")


@pytest.mark.parametrize("leak", LEAKS)
async def test_one_leak_is_enough(stand_in, tmp_path, leak):
    stand_in(f'#!/bin/sh\ncat <<EOF\n["work", "loopback", "{leak}"]\nEOF\n')
    with refused("no-sandbox", f"did not stop an outside {leak}"):
        await find_sandbox("bubblewrap", tmp_path / "cache")


@pytest.mark.parametrize(
    ("succeeded", "gaps"),
    [
        ('"loopback", "own datagram"', []),
        ('"loopback", "own datagram", "signal"', ["sandbox-signals-exposed"]),
        ('"loopback"', ["sandbox-no-udp"]),
        ('"own datagram"', ["sandbox-no-loopback"]),
    ],
)
async def test_each_gap_is_named(stand_in, tmp_path, succeeded, gaps):
    stand_in(f"#!/bin/sh\necho '[\"work\", {succeeded}]'\n")
    sandbox = await find_sandbox("bubblewrap", tmp_path / "cache")
    assert list(sandbox.degradations) == gaps


async def test_no_back_end_that_is_used_exposes_metadata_or_signals(quick, backend):
    report = await quick.sol.preflight()
    assert "sandbox-metadata-exposed" not in report.degradations
    assert "sandbox-signals-exposed" not in report.degradations
