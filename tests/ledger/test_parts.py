import zlib
from contextlib import suppress

import pytest
from msgspec.structs import replace

from sol_kernel import Refusal
from sol_kernel.domain.events import Checked
from sol_kernel.domain.jobs import Result, Status
from sol_kernel.ledger.log import Log

ODD_PIECES = ["tests/a.py::", "é", "\udcff", '"', "\\", "\n", "\0", '"$parts":', "😀", "[1-2]", ""]


@pytest.fixture
def log(tmp_path):
    log = Log(tmp_path / "ledger.sqlite")
    yield log
    log.close()


def random_result(rng, names):
    def some():
        return rng.sample(names, rng.choice([0, 1, 63, 64, 65, len(names)]))

    return Result(
        output="".join(rng.choices(ODD_PIECES, k=rng.choice([0, 10, 5000]))),
        tests=rng.choice([None, {name: rng.choice(list(Status)) for name in some()}]),
        altered=tuple(some()),
        reasons=(rng.choice(names),) * rng.choice([0, 2100]),
        observed={"$parts": tuple(some()), rng.choice(names): ("x" * 5000,)},
    )


def text_of_parts(log):
    return b"".join(zlib.decompress(data) for (data,) in log.query("SELECT data FROM parts"))


def stored_bytes(log):
    return sum(log.value(f"SELECT IFNULL(SUM(LENGTH(data)), 0) FROM {table}") for table in ("events", "parts"))


def test_results_come_back_whole_whichever_others_are_forgotten(log, rng):
    names = [f"{''.join(rng.choices(ODD_PIECES, k=3))}{number}" for number in range(600)]
    results = {}
    for number in range(15):
        result = random_result(rng, names)
        result = replace(result, rebuilt=(*names[:100], f"only-in-{number}-"))
        results[log.write("ep", Checked(result=result), key=str(number))] = (number, result)
    for seq in rng.sample(sorted(results), k=len(results)):
        for number, result in results.values():
            assert log.latest(Checked, str(number)).result == result
        number, _ = results.pop(seq)
        assert f"only-in-{number}-".encode() in text_of_parts(log)
        log.write("ep", log.overwrite({seq: None}))
        assert f"only-in-{number}-".encode() not in text_of_parts(log)
        assert log.verify() == []
    assert text_of_parts(log) == b""


def test_a_run_like_the_last_adds_little(log, rng):
    tests = {f"tests/test_{rng.getrandbits(8)}.py::test_{rng.getrandbits(64)}": Status.PASSED for _ in range(10_000)}
    log.write("ep", Checked(result=Result(tests=tests)))
    first = stored_bytes(log)
    tests |= {rng.choice(list(tests)): Status.FAILED, "tests/test_0.py::test_new": Status.PASSED}
    log.write("ep", Checked(result=Result(tests=tests)))
    assert stored_bytes(log) - first < first / 4


@pytest.mark.parametrize("data", [None, b"junk", "text", zlib.compress(b'"another output"')])
def test_a_damaged_part_is_reported_never_read_and_mended_by_the_next_like_it(log, data):
    checked = Checked(result=Result(output="x" * 5000))
    log.write("ep", checked, key="job")
    if data:
        log.query("UPDATE parts SET data = ?", data)
    else:
        log.query("DELETE FROM parts")
    assert log.verify() == ["a part of event 1 is missing or was edited"]
    with pytest.raises(Refusal, match="damaged"):
        log.latest(Checked, "job")
    log.write("other", checked)
    assert log.latest(Checked, "job") == checked
    assert log.verify() == []


async def test_forget_also_removes_what_a_trial_of_its_base_printed(quick):
    quick.write({"note.txt": "a private remark\n"})
    quick.check(["cat", "note.txt"])
    with suppress(Refusal):  # the check runs, to see whether it reports single tests
        await quick.start("fix", must_pass=["test_a.py"])
    ledger = quick.sol.services.ledger
    assert ledger.query("SELECT seq FROM events WHERE episode GLOB 'doctor-*' AND data LIKE '%private remark%'")
    episode, _ = await quick.run()
    await quick.sol.forget(episode.id)
    assert b"private remark" not in ledger.path.read_bytes()
    assert ledger.verify() == []
