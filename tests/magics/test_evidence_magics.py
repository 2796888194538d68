"""%judge, %%accept and %%draft, in a real kernel."""

import pytest
from support.shop import PRICE, TASK

from sol_kernel.lifecycle.draft_prompt import DRAFT_FILE

pytestmark = pytest.mark.slow

LOAD = "%load_ext sol_kernel"
DOCTEST = ">>> from shop.price import total\n>>> for n in (1, 2):\n...     total([(n, 3)])\n3\n6\n"


def test_a_branch_is_judged_questioned_and_shipped_with_the_users_test(shop, kernel):
    shop.sh("rm tests/test_price.py; save; git checkout -qb work; fix; save; git checkout -q main")
    (shop.home / "config.toml").unlink()
    kernel.run(LOAD)
    assert kernel.run(f"%%accept mine\n{DOCTEST}") == ""
    assert kernel.run("print(mine, end='')") == DOCTEST
    assert "will be refused" in kernel.run("%%accept broken\nassert (")
    errors = {
        "%judge work --accept yours": "'yours', which is not defined",
        "%judge work --accept broken": "do not compile",
        "%judge nowhere": "Unknown ref",
        "%%accept 1x\nassert 1": "needs a variable's name",
        "%%accept empty\n": "needs the tests",
    }
    for code, words in errors.items():
        cell = kernel.attempt(code)
        assert not cell.ok
        assert words in cell.text

    kernel.run(f"%%judge work --require Confirmed --out episode\n{TASK}")
    (episode,) = shop.sol.episodes()
    assert episode.record.spec.task == TASK
    assert episode.packet.blockers == ["needs-your-test"]
    assert "nothing overrides" in kernel.attempt("%amend --waive needs-your-test").text
    kernel.run(f"%amend {episode.id} --accept mine --waive code-dropped")
    kernel.run("%amend --waive")
    assert episode.record.spec.waive == ()
    assert episode.packet.grade == "confirmed"
    assert "2 files written" in kernel.run("%verdict ship --save-accept tests/test_mine.py")
    assert shop.fixed


def test_a_draft_questions_the_work_last_shown_and_run_all_pays_once(shop, kernel):
    shop.sh("rm tests/test_price.py")
    test = "from shop.price import total; assert total([(2, 2)]) == 4"
    shop.worker(f"if grep -q {DRAFT_FILE} $SOL_PROMPT_FILE; then echo '{test}' > {DRAFT_FILE}; else fix; fi")
    for is_a_replay in (False, True):
        kernel.run(LOAD)
        kernel.run(f"%%delegate --owns {PRICE}\n{TASK}")
        shown = kernel.run(f"%%draft tests\n{TASK}")
        assert "tests = tests.approve()" in shown
        assert test in shown
        assert ("replay" in shown) is is_a_replay
        kernel.run("tests = tests.approve()")
        kernel.run("%amend --accept tests")
        work, _draft = shop.sol.episodes()
        assert work.packet.grade == "confirmed"
        kernel.restart()
    kernel.run(LOAD)
    kernel.run(f"%%draft tests --again\n{TASK}")
    assert len(shop.sol.episodes()) == 3
