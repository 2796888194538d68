"""jest and vitest run just the files that are asked for, or those of one shard, behind any wrapper."""

import json

import pytest
from support.programs import modules_with
from support.reported import run_tool

from sol_kernel.checks.shards.balance import shard_of
from sol_kernel.checks.shards.merging import merged
from sol_kernel.domain.jobs import Shard

pytestmark = pytest.mark.slow

COMMANDS = {"jest": "jest -i", "vitest": "vitest run --globals"}
FILES = ["a.test.js", "lib/b.test.js", "lib/\u00e9t\u00e9.test.js", "d.test.js"]


@pytest.fixture(params=COMMANDS)
def run(request, tmp_path):
    tool = request.param
    numbers = iter(range(100))

    async def run(files=FILES, flags="", **selecting):
        tests = dict.fromkeys(files, "test('works', () => {})")
        package = json.dumps({"scripts": {"test": f"{COMMANDS[tool]} {flags}"}})
        folder = tmp_path / str(next(numbers))
        project = {"package.json": package, **tests}
        return await run_tool(folder, project, ["npm", "test"], node_modules=modules_with(tool), **selecting)

    run.tool = tool
    return run


async def test_only_the_files_that_are_asked_for_run(run):
    result = await run(only=["lib/b.test.js::works", "gone.test.js"])
    assert (result.status, result.tests) == (0, {"lib/b.test.js::works": "passed"}), result.output


async def test_each_file_runs_in_the_shard_that_the_kernel_expects(run):
    placed = {file: 0 for file in FILES if shard_of(file, Shard(index=0, count=3)) == 2} | {"a.test.js": 1}
    splits = [Shard(index=index, count=3, placed=placed) for index in range(3)]
    parts = [await run(shard=split) for split in splits]
    for split, part in zip(splits, parts, strict=True):
        expected = {file for file in FILES if shard_of(file, split) == split.index}
        assert (part.status, set(part.tests or ())) == (0, {f"{file}::works" for file in expected}), part.output
        assert set(part.timings) == expected
    whole = merged(parts, is_direct=False)
    assert (whole.status, whole.bad_report, whole.shards, len(whole.tests)) == (0, None, 3, len(FILES))


async def test_a_shard_fails_if_the_project_has_no_tests_at_all(run):
    assert (await run(files=[], shard=Shard(index=0, count=2))).status == 1


@pytest.mark.parametrize("run", ["vitest"], indirect=True)
async def test_without_isolation_no_file_is_left_out(run):
    assert len((await run(flags="--no-isolate", only=["a.test.js"])).tests) == len(FILES)
