"""The `sol-kernel` command, run as users run it: each call in a process of its own."""

import json
import subprocess
import sys

COMMAND = [sys.executable, "-m", "sol_kernel"]


def sol_kernel(shop, *words, status=0, **more):
    more = {"cwd": shop.root, **({} if "input" in more else {"stdin": subprocess.DEVNULL}), **more}
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, timeout=120, **more)
    assert done.returncode == status, done
    return done


def facts(shop, *words, **more):
    return json.loads(sol_kernel(shop, *words, "--json", **more).stdout)
