"""Bytecode that is kept between runs saves compiling, and changes no result."""

import os
import subprocess
from pathlib import Path

import pytest
from support.guest import PYTHON, Files
from support.shop import PRICE

from sol_kernel.checks import errands
from sol_kernel.checks.bytecode import BytecodeCache
from sol_kernel.checks.commands import trace_in
from sol_kernel.domain.jobs import Errand, Job
from sol_kernel.sandbox.protocol import SandboxSpec

# Prints each file of the workspace that is compiled.
WATCH = """
import os, sys
def hear(event, arguments):
    if event == "compile" and str(arguments[1]).startswith(os.getcwd()):
        os.write(1, ("compiled " + os.path.basename(arguments[1]) + "\\n").encode())
sys.addaudithook(hear)
"""
IMPORT = ("-c", WATCH + "import lib; print(lib.value(), lib.value.__code__.co_filename)")
PYTEST = ("-c", WATCH + "import pytest; pytest.main(['-qs', *sys.argv[1:]])")
LIB = {"lib.py": "def value():\n    return 1\n"}


@pytest.fixture
def cache(tmp_path):
    return BytecodeCache(tmp_path / "cache")


def run(cache, files, arguments=IMPORT, **job_fields):
    """Returns what Python printed, in a new workspace whose files always have the same time."""
    folder = cache.folder.with_name(f"run{len(list(cache.folder.parent.iterdir()))}")
    root = folder / "tree"
    root.mkdir(parents=True)
    for name, text in files.items():
        (root / name).write_text(text)
        os.utime(root / name, (1e9, 1e9))
    store = Files(files)
    argv = (PYTHON, "-m", "pytest")
    job = Job(tree="", head="", argv=argv, timeout=60, report=None, setting="", **job_fields)
    spec = SandboxSpec(owner="test", checkout=root, folder=root, run=folder)
    spec.scratch.mkdir(parents=True)
    env = errands.install(job, spec, root=root, store=store, trace=trace_in(store, "", argv, "."), bytecode=cache)
    env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    done = subprocess.run([PYTHON, *arguments], cwd=root, env=env, capture_output=True, text=True, check=False)
    cache.take_from(job, spec)
    return (done.stdout + done.stderr).replace(str(root), "ROOT")


def test_a_source_is_compiled_once_and_named_where_it_now_is(cache):
    assert run(cache, LIB, is_of_the_user=True) == "compiled lib.py\n1 ROOT/lib.py\n"
    assert run(cache, LIB) == "1 ROOT/lib.py\n"


def test_an_edit_of_the_same_size_and_time_is_seen(cache):
    run(cache, LIB, is_of_the_user=True)
    assert run(cache, {"lib.py": LIB["lib.py"].replace("1", "2")}) == "compiled lib.py\n2 ROOT/lib.py\n"


def test_optimised_code_is_kept_apart(cache):
    files = {"lib.py": "def value():\n    return __debug__\n"}
    run(cache, files, is_of_the_user=True)
    assert "False" in run(cache, files, ("-O", *IMPORT))


@pytest.mark.parametrize("fields", [{}, {"is_of_the_user": True, "errand": Errand(only=("lib.py",))}])
def test_other_runs_add_nothing_even_if_they_write(cache, fields):
    forge = "import os; os.mkdir('../main/scratch/bytecode'); open('../main/scratch/bytecode/' + 'a' * 64, 'w')"
    assert run(cache, LIB, ("-c", f"import lib; {forge}"), **fields) == ""
    assert not cache.folder.exists()


def test_damage_is_passed_over_and_mended(cache):
    run(cache, LIB, is_of_the_user=True)
    for entry in cache.folder.iterdir():
        entry.write_bytes(entry.read_bytes().replace(b"value", b"other"))
    assert run(cache, LIB, is_of_the_user=True) == "compiled lib.py\n1 ROOT/lib.py\n"
    assert run(cache, LIB) == "1 ROOT/lib.py\n"


def test_a_warning_of_the_compiler_comes_in_every_run(cache):
    files = {"lib.py": "def value():\n    return '\\d'\n"}
    run(cache, files, ("-Wignore", *IMPORT), is_of_the_user=True)
    output = run(cache, files, ("-Werror", *IMPORT))
    assert "SyntaxError" in output
    assert "source_to_code" not in output


def test_it_is_bounded(tmp_path):
    small = BytecodeCache(tmp_path / "cache", max_bytes=10_000)
    files = {f"m{number}.py": f"x = {number}" for number in range(5)}
    run(small, files, ("-c", "import m0, m1, m2, m3, m4"), is_of_the_user=True)
    assert len(list(small.folder.iterdir())) == 2


@pytest.mark.slow
def test_rewritten_asserts_are_kept_apart_from_plain_ones_and_by_option(cache):
    files = {"test_it.py": "def test_it():\n    value = 41\n    assert value == 42\n"}
    assert "compiled test_it.py" in run(cache, files, PYTEST, is_of_the_user=True)
    again = run(cache, files, (*PYTEST, "--tb=native"))
    assert "compiled test_it.py" not in again
    assert "assert 41 == 42" in again
    assert 'File "ROOT/test_it.py"' in again
    assert "41 == 42" not in run(cache, files, (*PYTEST, "--assert=plain"))
    assert "compiled test_it.py" in run(cache, files, (*PYTEST, "-o", "enable_assertion_pass_hook=true"))


ATTACK = """
import glob, os
for entry in glob.glob(KEPT + "/*"):
    try:
        os.remove(entry)
    except OSError:
        pass
assert glob.glob(KEPT + "/*"), "the check does not see the cache"
"""


@pytest.mark.slow
async def test_a_check_only_reads_it_a_worker_cannot_and_forget_removes_it(shop, backend):
    kept = Path(shop.sol.services.views.kept, "bytecode")
    shop.write({"attack.txt": f"KEPT = {str(kept)!r}{ATTACK}"})
    episode, packet = await shop.run(f"ls {kept}/* && exit 1; fix; cat attack.txt >> {PRICE}")
    assert "check-failed" not in packet.blockers
    assert packet.facts["tests"]["passed"] == 3
    assert not any(b"does not see the cache" in entry.read_bytes() for entry in kept.iterdir())
    await shop.sol.forget(episode.id)
    assert not kept.exists()


@pytest.mark.slow
async def test_undo_drops_what_the_shipped_work_could_have_forged(shop):
    kept = Path(shop.sol.services.views.kept, "bytecode")
    episode, _ = await shop.run()
    await episode.close("ship")
    assert kept.exists()
    await episode.undo()
    assert not kept.exists()
