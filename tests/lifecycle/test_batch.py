"""Many tasks at once."""

import asyncio

import pytest
from support.kernel import Kernel
from support.marks import slow
from support.shop import PRICE, TASK, refused, until

NAMED = 'name=$(head -1 "$SOL_PROMPT_FILE"); '


@pytest.mark.parametrize("size", [10, slow(50)])
async def test_a_batch_ships_after_one_check_of_the_combination(quick, size):
    quick.check(["true"])
    quick.write({f"many/{n}.txt": "" for n in range(size)})
    quick.worker('read -r name rest < "$SOL_PROMPT_FILE"; echo "$rest" > "$name"')
    batch = await (await quick.sol.batch("{path} is {stem} {not a field}", each="many/*.txt", concurrency=8)).wait()
    checks = len(quick.events("admitted"))
    assert f"Shipped {size} of {size}" in repr(await batch.ship())
    assert [quick.read(f"many/{n}.txt") for n in range(size)] == [f"is {n} {{not a field}}\n" for n in range(size)]
    assert len(quick.events("admitted")) - checks == 1
    assert f"{size} of {size} finished" in repr(batch)
    await batch.episodes[7].undo()
    assert sum(not path.read_text() for path in quick.root.glob("many/*")) == 1


@pytest.mark.slow
async def test_overlapping_and_dependent_tasks_run_in_order(quick):
    quick.check(["test", "!", "-e", "bad"])
    quick.worker('eval "$(head -1 "$SOL_PROMPT_FILE")"')
    tasks = [
        {"task": "echo 1 > a", "owns": "a"},
        {"task": "swap 1 2 a", "owns": "a*"},
        {"task": "echo b > b", "owns": "b"},
        {"task": "cat a b > c", "owns": "c", "after": [1, 2]},
        {"task": "touch bad", "owns": "bad"},
        {"task": "touch d", "owns": "d", "after": 4},
    ]
    batch = await quick.sol.batch(tasks)
    assert "Shipped 4 of 6" in repr(await batch.ship())
    assert quick.read("c") == "2\nb\n"
    assert batch.tasks[5].skipped == "task 4 is not clean"


@pytest.mark.slow
async def test_the_episode_that_breaks_the_combination_is_named(quick):
    quick.check(["test", "!", "-e", "f1", "-o", "!", "-e", "f3"])
    quick.worker(NAMED + 'touch "$name"')
    batch = await (await quick.sol.batch([{"task": f"f{n}", "owns": f"f{n}"} for n in range(5)])).wait()
    with refused("merged-check-failed", f"{batch.episodes[3].id} fails"):
        await batch.ship()
    assert not list(quick.root.glob("f?"))
    await batch.episodes[3].close("rethink")
    await batch.ship()
    assert sorted(path.name for path in quick.root.glob("f?")) == ["f0", "f1", "f2", "f4"]


@pytest.mark.slow
def test_an_interrupted_batch_pays_only_for_what_is_left(quick):
    quick.check(["true"])
    quick.worker(NAMED + 'touch "$name"; [ "$name" != f2 ] || grep -q interrupted "$SOL_PROMPT_FILE" || sleep 600')
    tasks = [{"task": f"f{n}", "owns": f"f{n}"} for n in range(4)]
    with Kernel(quick.root) as first:
        first.run(f"import sol_kernel\nbatch = await sol_kernel.attach().batch({tasks}, concurrency=1)")
        until(lambda: list(quick.home.glob("cache/checkouts/*/runs/*/slot/files/f2")))

    async def again():
        return await (await quick.sol.batch(tasks)).ship()

    assert "Shipped 4 of 4" in repr(asyncio.run(again()))
    assert sorted(row.task for row in quick.sol.corpus().rows) == ["f0", "f1", "f2", "f2", "f3"]


async def test_a_bad_batch_spends_nothing(quick):
    good = {"task": TASK, "owns": PRICE}
    for tasks in ([], [good, "text"], [good, {**good, "after": 5}], [good, {**good, "check": "typo"}]):
        with refused("bad-input"):
            await quick.sol.batch(tasks)
    assert quick.sol.episodes() == []


@pytest.mark.slow
async def test_two_kernels_pay_once_for_one_batch(quick):
    quick.check(["true"])
    quick.worker(NAMED + 'touch "$name"')
    tasks = [{"task": f"f{n}", "owns": f"f{n}"} for n in range(6)]
    with Kernel(quick.root) as one, Kernel(quick.root) as two:
        for kernel in (one, two):
            kernel.run("import sol_kernel; sol = sol_kernel.attach(); await sol.preflight()")
        cell = f"print(await (await sol.batch({tasks}, concurrency=2)).wait())"
        sent = [(kernel, kernel.client.execute(cell)) for kernel in (one, two)]
        for kernel, request in sent:
            assert "6 of 6 finished" in kernel.collect(request).text
    assert len(quick.sol.episodes()) == 6
    assert "This is a replay" in repr(await quick.sol.batch(tasks))


async def test_two_calls_at_once_pay_once_for_one_task(quick):
    first, second = await asyncio.gather(quick.start(replay=True), quick.start(replay=True))
    assert first == second
