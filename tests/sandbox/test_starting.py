"""A launcher that is started ahead serves one program, and never outlives its block."""

import asyncio
import signal

import psutil
import pytest
from support.shop import until

from sol_kernel.sandbox.starting import starting_ahead

NOT_RUN = 125


@pytest.fixture
def place(place):
    if not place.sandbox.backend.launcher():
        pytest.skip("this back end starts nothing ahead")
    return place


def launchers():
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return [child for child in children if any(word.endswith("launcher") for word in child.cmdline())]


async def waiting_launcher():
    (launcher,) = await asyncio.to_thread(until, launchers)
    return launcher


async def test_a_program_gets_the_waiting_launcher_and_is_confined(place):
    async with starting_ahead(place.sandbox.backend):
        launcher = await waiting_launcher()
        source = "print(os.getppid(), errno_of(open, sys.argv[1]) != 0)"
        assert await place.python(source, place.hidden) == f"{launcher.pid} True\n"
        assert await waiting_launcher() != launcher
    assert not launchers()


async def test_a_launcher_that_died_while_it_waited_is_passed_over(place):
    async with starting_ahead(place.sandbox.backend):
        launcher = await waiting_launcher()
        launcher.kill()
        await asyncio.to_thread(until, lambda: not launcher.is_running())
        assert await place.run("echo", "ran") == "ran\n"
    assert not launchers()


SIGNALLED_AT_EVERY_STEP = """
import os, runpy, signal, sys
launcher = os.getpid()
def interrupt(*_):
    if os.getpid() == launcher and callable(signal.getsignal(signal.SIGTERM)):
        signal.raise_signal(signal.SIGTERM)
signal.signal(signal.SIGALRM, signal.SIG_DFL)
signal.alarm(60)  # a launcher that hangs ends by this signal
sys.setprofile(interrupt)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.slow
async def test_a_launcher_ends_wherever_the_signal_interrupts_it(place, monkeypatch):
    python, flags, *arguments = place.sandbox.backend.launcher()
    signalled = [python, flags, "-c", SIGNALLED_AT_EVERY_STEP, *arguments]
    monkeypatch.setattr(type(place.sandbox.backend), "launcher", lambda _: signalled)
    ran = await place.attempt("import time; time.sleep(600)")
    assert ran.status in (NOT_RUN, 128 + signal.SIGKILL)
