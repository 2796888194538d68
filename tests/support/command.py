"""The `sol-kernel` command, run as users run it: each call in a process of its own."""

import contextlib
import json
import os
import select
import subprocess
import sys
import termios

COMMAND = [sys.executable, "-m", "sol_kernel"]


def sol_kernel(shop, *words, status=0, **more):
    more = {"cwd": shop.root, **({} if "input" in more else {"stdin": subprocess.DEVNULL}), **more}
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=120, **more)
    assert done.returncode == status, done
    return done


def facts(shop, *words, **more):
    return json.loads(sol_kernel(shop, *words, "--json", **more).stdout)


def started(shop, *words, **more):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*COMMAND, *map(str, words)], cwd=shop.root, text=True, **{**streams, **more})


class Screen:
    """A program in a terminal of its own."""

    def __init__(self, argv, cwd, **env):
        self.descriptor, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (40, 100))
        env = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **env}
        in_a_session = [sys.executable, "-Sc", "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"]
        self.process = subprocess.Popen([*in_a_session, *map(str, argv)], cwd=cwd, env=env, stdin=theirs)
        os.close(theirs)
        self._shown = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.descriptor)

    def type(self, keys):
        os.write(self.descriptor, keys.encode())

    def read(self, until=None):
        """All that it has shown, once that holds `until`, or else once it has ended."""
        while not (until and until.encode() in self._shown):
            assert select.select([self.descriptor], [], [], 60)[0], self._shown
            more = b""
            with contextlib.suppress(OSError):
                more = os.read(self.descriptor, 65536)
            if not more:
                assert not until, self._shown
                break
            self._shown += more
        return self._shown.decode(errors="replace")
