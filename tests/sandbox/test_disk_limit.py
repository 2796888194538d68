"""What a run may write. A disk is only ever filled in a mount namespace, where it is a small tmpfs."""

import json
import subprocess
import sys

import pytest
from support import small_disk

from sol_kernel.domain.config import Confinement
from sol_kernel.sandbox.probe import find_sandbox
from sol_kernel.sandbox.protocol import SandboxSpec
from sol_kernel.sandbox.written import delete_bulk

LIMIT = "disk limit of 4 MB"
NEARLY_FULL = "limit of the disk's free space"
WRITE = "head -c 9000000 /dev/zero"
FOR_EVER = "while :; do head -c 1000000 /dev/zero; sleep 0.02; done"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


@pytest.fixture
def run(shop, backend, files, tmp_path):
    settings = Confinement(disk_mb=4)
    spec = SandboxSpec(owner="", checkout=shop.root, folder=files, run=tmp_path / "run", settings=settings)

    async def run(script):
        sandbox = await find_sandbox(backend, tmp_path.parent / "probe")
        return await sandbox.run(spec, ["sh", "-ec", script], timeout=30)

    return run


@pytest.mark.parametrize(
    "script",
    [
        f"{WRITE} > big",
        pytest.param(f"{WRITE} > $HOME/big", marks=pytest.mark.slow),
        pytest.param(f"{WRITE} > $TMPDIR/big; touch -d 2001-01-01 $TMPDIR/big", marks=pytest.mark.slow),
        pytest.param("mkdir many; cd many; seq 2000 | xargs touch", marks=pytest.mark.slow),
        pytest.param("mkdir many; cd many; seq 2000 | xargs mkdir", marks=pytest.mark.slow),
        pytest.param(f"exec 3> big; rm big; {WRITE} >&3", marks=pytest.mark.slow),
        pytest.param("fallocate -l 9000000 big", marks=pytest.mark.slow),
    ],
)
async def test_a_run_that_writes_too_much_is_stopped_and_only_its_edits_stay(run, files, script):
    result = await run(f"sleep 0.02; echo edit > source.py; {script}; sleep 600")
    assert result.stopped == LIMIT
    assert not list(files.parent.rglob("big"))
    assert len(list(files.glob("many/*"))) < 300
    assert (files / "source.py").read_text() == "edit\n"
    assert (await run("echo more > next.py")).status == 0


def test_an_edit_outlasts_the_many_small_files_of_an_installation(files, tmp_path):
    (files / "edited.py").write_text("x" * 50_000)
    for number in range(30):
        for file in (tmp_path / f"home/{number}/index.js", files / f"build/{number}/part.o"):
            file.parent.mkdir(parents=True)
            file.write_text("x")
    delete_bulk([tmp_path / "home", files], 0, room=100_000, workspace=files)
    assert (files / "edited.py").exists()
    assert not list(tmp_path.rglob("index.js"))


async def test_what_was_there_and_what_takes_no_room_do_not_count(run, files):
    (files / "data").write_bytes(b"x" * 9_000_000)
    script = "truncate -s 100G sparse; head -c 3000000 /dev/zero > one; ln one two; sleep 0.3"
    assert (await run(script)).status == 0


@pytest.mark.slow
async def test_a_workers_commands_add_up(run):
    endings = [(await run(f"head -c 3000000 /dev/zero > {name}; [ {name} = a ] || sleep 600")).stopped for name in "ab"]
    assert endings == [None, LIMIT]


@pytest.mark.slow
async def test_the_packet_names_the_limit(quick):
    quick.configure(sandbox={"disk_mb": 4})
    quick.check(["sh", "-c", f"[ ! -e greedy ] || {{ exec 3> big; rm big; {WRITE} >&3; sleep 600; }}"])
    _, of_the_check = await quick.run("touch greedy", owns=".")
    assert LIMIT in of_the_check.render()
    _, of_the_worker = await quick.run(f"{WRITE} > big; sleep 600", owns=".")
    assert LIMIT in of_the_worker.render()
    assert not list(quick.home.rglob("big"))


@pytest.mark.slow
async def test_a_tried_cell_and_the_layer_over_dependencies_are_bounded_too(shop, backend):
    shop.configure(sandbox={"backend": backend, "disk_mb": 4})
    shop.write({"node_modules/a/index.js": "a"})
    episode, _ = await shop.run()
    cell = "import time; open('node_modules/.cache/big', 'wb').write(bytes(9_000_000)); time.sleep(30)"
    result = await episode.run(cell)
    assert any(LIMIT in note for note in result.notes)
    assert not list(shop.home.rglob("big"))


@pytest.mark.sampled
@pytest.mark.slow
@pytest.mark.parametrize(
    "fillers",
    [
        [f"{FOR_EVER} > big"],
        [f"exec 3> big; rm big; {FOR_EVER} >&3"],
        [f"{FOR_EVER} > big"] * 3,
        ["mkdir many; cd many; for n in $(seq 1000); do seq -f $n-%g 100 | xargs touch; sleep 0.01; done"],
    ],
)
def test_those_that_fill_the_disk_are_stopped_and_their_neighbour_is_not(backend, tmp_path, fillers):
    mount = 'mount -t tmpfs -o size=200m,nr_inodes=5000 none "$0" && exec "$@"'
    in_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, tmp_path]
    if subprocess.run([*in_namespace, "true"], check=False).returncode:
        pytest.skip("it needs a mount namespace")
    neighbour = f"{WRITE} > first; {small_disk.WAIT}; {WRITE} > second"
    argv = [sys.executable, small_disk.__file__, tmp_path, backend, neighbour, *fillers]
    seen = json.loads(subprocess.run([*in_namespace, *argv], stdout=subprocess.PIPE, check=True).stdout)
    assert seen["endings"] == [0] + [NEARLY_FULL] * len(fillers)
    assert seen["free"] > 0.75


async def test_the_blocker_of_a_stopped_worker_names_the_limit_outside_the_fence(quick):
    quick.configure(sandbox={"disk_mb": 4})
    _, packet = await quick.run(f"{FOR_EVER} > big")
    (blocker,) = [one for one in packet.facts["blockers"] if one["code"] == "worker-unfinished"]
    assert LIMIT in blocker["message"]
    assert "raise that limit" in blocker["remedy"]
