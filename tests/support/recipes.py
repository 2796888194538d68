"""Runs the files of examples/ as they stand, with `sol-kernel` on PATH."""

import os
import shlex
import subprocess
from pathlib import Path

from support.command import COMMAND
from support.shop import HELPERS

EXAMPLES = Path(__file__).parents[2] / "examples"
BREAK = "swap '20 //' '21 + 7 //' src/shop/tax.py"
MEND = "swap '21 + 7 //' '2 * 10 //' src/shop/tax.py"


def publish(shop):
    """Make the shop's tests pass, and give it an origin. Its config.toml goes, so its check needs a .venv."""
    shop.own_venv()
    (shop.home / "config.toml").unlink()
    origin = shop.outside / "origin.git"
    shop.sh(f"fix; save; git init -q --bare -b main {origin}; git remote add origin {origin}; git push -q origin main")
    return origin


def path_with_the_command(shop):
    folder = shop.outside / "bin"
    folder.mkdir(exist_ok=True)
    program = folder / "sol-kernel"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    program.chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def shell(shop, script, *, status=0, cwd=None, stdin="", **variables):
    """Returns all that it printed."""
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", HELPERS + script],
        cwd=cwd or shop.root,
        env={**os.environ, "PATH": path_with_the_command(shop), **variables},
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=240,
        check=False,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def outcomes(shop):
    return [episode.outcome for episode in shop.sol.episodes(100)]
