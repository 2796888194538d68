"""The cached copy of /etc may be damaged at any time."""

import errno
import os
import shutil
import subprocess

import pytest

from sol_kernel.sandbox.etc import gathered

WHOLE = {"passwd": "users", "ssl/certs/one.pem": "one", "ssl/certs/link.pem": "one"}


@pytest.fixture
def gather(tmp_path):
    etc = tmp_path / "etc"
    (etc / "ssl/certs").mkdir(parents=True)
    (etc / "passwd").write_text("users")
    (etc / "shadow").write_text("not asked for")
    (etc / "ssl/certs/one.pem").write_text("one")
    (etc / "ssl/certs/link.pem").symlink_to("one.pem")
    (etc / "localtime").symlink_to("missing")
    parts = [str(etc / name) for name in ("passwd", "ssl/certs", "localtime")]
    return lambda: gathered(parts, tmp_path / "cache", etc=etc)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_a_whole_copy_is_used_again(gather):
    first = gather().stat()
    assert os.path.samestat(gather().stat(), first)
    assert contents(gather()) == WHOLE


@pytest.mark.parametrize(
    "damage",
    [
        "rm passwd",
        "rm ssl/certs/link.pem",
        "rm -r ssl",
        "rm -r ./*",
        ": > ssl/certs/one.pem",
        "echo extra > planted",
        "rm ../seal",
        r"printf '\377' > ../seal",
        "find .. -type f -delete",
        'rm -r "$PWD"',
    ],
)
def test_a_damaged_copy_is_made_again(gather, damage):
    for _ in range(2):  # the second time, an earlier damaged copy is in the way
        subprocess.run(["sh", "-ec", damage], cwd=gather(), check=True)
        assert contents(gather()) == WHOLE


def test_a_full_disk_leaves_no_partial_copy(gather, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copy2", no_room)
        with pytest.raises(OSError, match="No space"):
            gather()
    assert contents(gather()) == WHOLE


@pytest.mark.parametrize("backend", ["bubblewrap"], indirect=True)
async def test_a_run_sees_all_of_etc_after_the_cache_was_emptied(quick, backend):
    await quick.run()
    (passwd,) = quick.home.glob("cache/etc/*/files/passwd")
    passwd.unlink()
    _, packet = await quick.run("grep -q root /etc/passwd && fix")
    assert packet.blockers == []
