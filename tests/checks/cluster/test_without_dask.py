"""The parts of running on a cluster that need no scheduler."""

import os
import shutil
import subprocess
import sys

import pytest
from support.shop import TASK, refused

from sol_kernel.base.masking import Masker
from sol_kernel.checks.cluster import courier, messages
from sol_kernel.checks.cluster.addresses import parse_address
from sol_kernel.checks.cluster.identity import own_identity, why_unlike
from sol_kernel.checks.cluster.late_masking import Unmasked, masked
from sol_kernel.checks.cluster.listing import has_the_same, list_items, mark_of
from sol_kernel.checks.cluster.luggage import why_it_stays
from sol_kernel.checks.cluster.node_parcels import Parcels
from sol_kernel.checks.cluster.node_trees import Trees
from sol_kernel.checks.environment import prepare
from sol_kernel.checks.transcript import STORED_CHARACTERS, for_keeping
from sol_kernel.domain.config import Check, Confinement
from sol_kernel.domain.jobs import Environment, Result, Setting, Status
from sol_kernel.domain.trees import EMPTY
from sol_kernel.workspace.objects import FILE, Entry
from sol_kernel.workspace.store import Store

SECRET = "correct-horse-battery-9f3a1c77"
NOWHERE = "tcp://127.0.0.1:8786"  # these tests refuse before they connect


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        (" TCP://LocalHost:8786/ ", True),
        ("127.0.0.1:8786", True),
        ("tcp://[::1]:8786", True),
        ("tls://scheduler.invalid", True),
        ("tcp://192.0.2.1:8786", False),
        ("192.0.2.1:8786", False),
        ("tcp://0.0.0.0:8786", False),
        ("tcp://127.0.0.1.invalid:8786", False),
    ],
)
def test_only_tls_goes_beyond_loopback(text, safe):
    assert parse_address(text).is_safe is safe


@pytest.mark.parametrize("text", ["", "ws://localhost:1", "tcp://localhost:x", "tcp://localhost@a.invalid", "tcp://:1"])
def test_other_text_is_no_address(text):
    assert parse_address(text) is None


@pytest.mark.parametrize(
    ("sandbox", "code", "words"),
    [({"network": True}, "unenforceable", "sandbox.network"), ({"ports": [8786]}, "config-invalid", "8786")],
)
async def test_a_sandbox_that_could_reach_the_cluster_is_refused(quick, sandbox, code, words):
    quick.configure(cluster={"scheduler": NOWHERE}, sandbox=sandbox)
    with refused(code, words):
        await quick.sol.preflight()


async def test_a_cluster_without_the_extra_is_refused(quick, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    quick.configure(cluster={"scheduler": NOWHERE})
    with refused("config-invalid", "pip install 'sol-kernel[cluster]'"):
        await quick.sol.preflight()


async def test_a_project_cannot_name_a_cluster(quick):
    quick.check(["true"], project={"cluster": {"scheduler": NOWHERE}})
    with refused("config-invalid", "cluster"):
        await quick.sol.preflight()


@pytest.mark.slow
def test_without_a_cluster_nothing_of_it_is_imported(quick):
    script = f"""
import asyncio, sys, sol_kernel
async def main():
    await (await sol_kernel.attach().delegate({TASK!r}, owns="src")).wait()
asyncio.run(main())
print([name for name in sys.modules if name.startswith(("dask", "distributed", "sol_kernel.checks.cluster."))])
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=quick.root, text=True) == "[]\n"


@pytest.mark.parametrize("field", ["version", "code", "platform", "problem"])
def test_a_node_that_differs_is_told_why(field):
    ours = own_identity()
    assert why_unlike(ours) is None
    fields = {name: getattr(ours, name) for name in ours.__struct_fields__}
    assert "something else" in why_unlike(type(ours)(**{**fields, field: "something else"}))


def test_a_malformed_reply_is_no_result():
    with pytest.raises(ValueError, match="malformed"):
        messages.decode_reply(messages.encode(messages.Ran(result=Result(status="0"))))


def test_a_result_is_masked_as_it_would_be_here():
    masker = Masker([SECRET])
    sent = Result(
        output=f"key {SECRET}",
        tests={f"t[{SECRET}]": Status.FAILED},
        reasons=(SECRET, f"{SECRET} {'x' * 480}"[-500:]),
        observed={SECRET: (SECRET, f"{'x' * 1980} {SECRET}"[:2000])},
    )
    text = repr(masked(sent, masker))
    assert SECRET[:12] not in text
    assert SECRET[-12:] not in text


@pytest.mark.parametrize("shift", [0, 7, 19])
def test_a_cut_on_the_node_leaves_no_part_of_a_secret(shift):
    output = f"{SECRET} " * (STORED_CHARACTERS // 25) + "x" * shift
    kept = for_keeping(output, Unmasked())
    assert "cut" in kept
    assert "9f3a1c77" not in kept.replace(SECRET, "")


@pytest.fixture
def source(tmp_path):
    root = tmp_path / "env"
    (root / "bin").mkdir(parents=True)
    (root / "bin/tool").write_text("#!/bin/sh\n" * 5)
    (root / "bin/tool").chmod(0o555)
    (root / "bin/twin").write_text("#!/bin/sh\n" * 5)
    (root / "bin/link").symlink_to("tool")
    (root / os.fsdecode(b"empty-\xff")).touch()
    return root


def send(parcels, source, key, upload, spoil=lambda data: data):
    """Returns the digests that the node wanted."""
    upload.mkdir()
    items = list_items(str(source), bytecode=True)
    wanted = parcels.gather(items, upload)
    files = {item.content: f"{source}/{item.name}" for item in items}
    for pieces, data in courier._chunks((digest, files[digest]) for digest in wanted):
        assert len(data) <= courier.CHUNK_BYTES
        for name, length in pieces:
            with (upload / name).open("ab") as file:
                file.write(spoil(data[:length]))
            data = data[length:]
    parcels.unpack(messages.Parcel(key=key, path=str(source)), items, upload)
    return wanted


def test_a_parcel_arrives_whole_and_only_new_files_are_sent_again(source, tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "CHUNK_BYTES", 10)
    parcels = Parcels(tmp_path / "parcels")
    assert len(send(parcels, source, "one", tmp_path / "first")) == 2
    copy = tmp_path / "parcels/one/files/env"
    assert list_items(str(copy), bytecode=True) == list_items(str(source), bytecode=True)
    (source / "new").write_text("new")
    assert len(send(parcels, source, "two", tmp_path / "second")) == 1
    assert parcels.is_intact("one")
    (copy / "bin/twin").write_text("#!/bin/ls\n" * 5)
    assert not parcels.is_intact("one")


def test_a_file_that_arrives_changed_is_not_kept(source, tmp_path):
    parcels = Parcels(tmp_path / "parcels")
    with pytest.raises(OSError, match="digest"):
        send(parcels, source, "one", tmp_path / "upload", spoil=bytes.upper)
    assert not parcels.is_intact("one")


def test_a_node_knows_its_own_files_by_their_contents(source, tmp_path):
    twin = shutil.copytree(source, tmp_path / "twin", symlinks=True)
    items = list_items(str(source), bytecode=True)
    assert mark_of(str(twin)) != mark_of(str(source))
    assert has_the_same(str(twin), (), items)
    (twin / "extra.py").touch()
    assert not has_the_same(str(twin), (), items)


def test_a_node_keeps_its_trees_when_it_merges_packs(tmp_path, monkeypatch):
    monkeypatch.setattr("sol_kernel.checks.cluster.node_trees._MOST_PACKS", 1)
    store = Store(tmp_path / "store")
    store.create()
    trees = Trees(tmp_path / "node")
    tree = EMPTY
    try:
        for number in range(4):
            known = trees.whole()
            tree = store.edit(tree, {f"f{number}": Entry(FILE, store.put(b"%d" % number))})
            trees.take(courier.write_pack(store, tmp_path, [tree], known), [tree], known)
        assert len(trees.whole()) == 4
        assert [trees.store.contents(tree, f"f{number}") for number in range(4)] == [b"0", b"1", b"2", b"3"]
        assert len(list(trees.store.path.glob("objects/pack/*.pack"))) < 4
    finally:
        store.close()
        trees.store.close()


def test_secrets_and_servers_keep_a_check_here(tmp_path):
    def why(environment=None, **sandbox):
        setting = Setting(
            environment=environment or Environment(), backend="bubblewrap", sandbox=Confinement(**sandbox)
        )
        return why_it_stays(setting, Masker([SECRET]))

    data = tmp_path / "data"
    data.mkdir()
    (data / "rows.csv").write_text("1,2\n")
    with_data = Environment(data={str(data): ""}, read_only=(str(data),))
    assert why(with_data, env=("SOL_TEST_UNSET",)) is None
    assert "sandbox.ports" in why(ports=(5432,))
    assert "sandbox.include_ignored" in why(Environment(linked={".env": str(tmp_path / ".env")}))
    (data / "notes.txt").write_text(SECRET)
    assert "credential" in why(with_data)


@pytest.mark.slow
def test_the_environment_of_the_kernel_stays_if_the_project_has_its_own(shop):
    shop.own_venv()
    shop.configure(cluster={"scheduler": NOWHERE})
    services = shop.sol.services
    check = Check(argv=(".venv/bin/python", "-m", "pytest"))
    unused = prepare(services.workbench, services.scanner.snapshot(10), [check], Confinement()).unused
    assert (sys.prefix in unused) == (sys.prefix != sys.base_prefix)
    assert sys.base_prefix not in unused


@pytest.mark.slow
def test_a_toolchain_travels_only_if_a_test_starts_it(quick, tmp_path, monkeypatch):
    toolchain = tmp_path / "go"
    (toolchain / "bin").mkdir(parents=True)
    (toolchain / "go.env").touch()
    (toolchain / "bin/go").touch(mode=0o755)
    monkeypatch.setenv("PATH", f"{toolchain / 'bin'}:{os.environ['PATH']}")
    quick.configure(cluster={"scheduler": NOWHERE})
    services = quick.sol.services

    def unused():
        return prepare(services.workbench, services.scanner.snapshot(10), [Check(argv=("true",))], Confinement()).unused

    assert str(toolchain) in unused()
    quick.write({"tests/test_go.py": 'import shutil\n\nHAS_GO = shutil.which("go")\n'})
    assert str(toolchain) not in unused()
