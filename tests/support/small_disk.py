"""Runs scripts side by side in sandboxes, on the disk that holds a folder, and prints how each ended.

Usage: small_disk.py FOLDER BACKEND SCRIPT... A script with `until_the_others_end` waits there for those without it.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.sandbox.protocol import SandboxSpec

WAIT = "until_the_others_end"


async def main(folder, backend, scripts):
    sandbox = await find_sandbox(backend, folder / "probe")
    (folder / "checkout").mkdir()

    async def run(number, script, ready):
        files = folder / f"files-{number}"
        files.mkdir()
        spec = SandboxSpec(owner="", checkout=folder / "checkout", folder=files, run=folder / f"run-{number}")
        argv = ["sh", "-ec", script.replace(WAIT, "echo ready; until [ -e go ]; do sleep 0.02; done")]
        result = await sandbox.run(spec, argv, timeout=60, seen=lambda _: ready.set())
        return result.stopped or result.status

    runs = []
    for number, script in enumerate(scripts):
        ready = asyncio.Event()
        runs.append(asyncio.create_task(run(number, script, ready)))
        if WAIT in script:
            await ready.wait()
    await asyncio.wait([run for run, script in zip(runs, scripts, strict=True) if WAIT not in script])
    for files in folder.glob("files-*"):
        (files / "go").touch()
    endings = await asyncio.gather(*runs)
    disk = os.statvfs(folder)
    free = min(disk.f_bavail / disk.f_blocks, disk.f_favail / disk.f_files)
    sys.stdout.write(json.dumps({"endings": endings, "free": free}))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:]))
