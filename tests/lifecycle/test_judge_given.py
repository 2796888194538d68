"""Judging a ref, a patch or the working files."""

import pytest
from support.shop import PRICE, QUANTITIES, TASK, refused

from sol_kernel.domain.summary import accepted

TAX = "src/shop/tax.py"


@pytest.fixture
def branch(quick):
    """Makes the branch `work` with a script, and goes back to main."""
    quick.sh("save")

    def make(script="fix"):
        quick.sh(f"git checkout -qb work; {script}; save; git checkout -q main")

    return make


async def judged(shop, *ref, **options):
    episode = await shop.sol.judge(*ref, **options)
    return episode, await episode.wait(120)


async def test_a_branch_is_judged_without_a_config_then_shipped_and_undone(quick, branch):
    branch()
    quick.sh("echo later >> README.md; save")
    (quick.home / "config.toml").unlink()
    before = quick.digest()
    episode, packet = await judged(quick, "work")
    assert packet.blockers == []
    assert packet.judgement.files == (PRICE,)
    assert packet.facts["cost"] == 0
    assert packet.facts["origin"] == "judged"
    assert packet.degradations == ["no-test-report"]
    assert "saved" not in packet.render()
    assert quick.digest() == before

    await episode.close("ship")
    assert quick.fixed
    assert "later" in quick.read("README.md")
    corpus = quick.sol.corpus()
    assert accepted(corpus.rows[0]) is None
    assert corpus.summary() == []
    assert "1 episode" in repr(corpus)
    assert corpus.estimated_savings() is None
    await episode.undo()
    assert quick.digest() == before


@pytest.mark.slow
async def test_the_tests_are_compared_with_the_bases_under_a_config_with_no_model(shop):
    shop.sh("git checkout -qb work; fix; save")
    shop.configure(allowlist=[])
    _, packet = await judged(shop, "work", must_pass=QUANTITIES)
    assert packet.blockers == []
    assert packet.judgement.tests.fixed == (QUANTITIES,)


async def test_a_change_cannot_choose_its_own_check(quick, branch):
    branch("""printf '[checks.unit]\\nargv = ["true"]\\n' > sol.toml""")
    quick.sh("git checkout -q work")
    for options in ({"ref": "work"}, {"base": "main"}):
        episode, packet = await judged(quick, **options)
        assert packet.blockers == ["tamper"]
    assert (await episode.amend(allow="sol.toml")).blockers == ["check-failed"]


@pytest.mark.slow
async def test_a_sol_toml_that_was_never_committed_is_the_users_set_up(quick):
    quick.sh("git rm -qf --cached sol.toml; git -c user.name=t -c user.email=t@example.invalid commit -qm none")
    quick.sh("fix; echo new > notes.txt")
    before = quick.digest()
    episode, packet = await judged(quick)
    assert packet.blockers == []
    assert packet.judgement.files == ("notes.txt", PRICE)
    await episode.close("ship")
    assert quick.digest() == before

    quick.sh("save")
    _, packet = await judged(quick, base="HEAD~1")
    assert packet.blockers == ["tamper"]


async def test_working_files_that_do_not_differ_are_an_empty_change(quick):
    quick.write({"drive.ipynb": '{"cells": [{"cell_type": "code", "source": ["%load_ext sol_kernel"]}]}'})
    quick.sh("save")
    _, packet = await judged(quick)
    assert packet.blockers == ["empty-change"]


async def test_a_worker_starts_from_a_judged_patch_and_owns_no_more_for_it(quick):
    patch = quick.outside / "half.patch"
    quick.sh(f"save; echo '# VAT' >> {TAX}; git diff > {patch}; git checkout -q .")
    episode, packet = await judged(quick, patch=patch, task=TASK)
    assert packet.blockers == ["check-failed"]
    with refused("bad-input", "start_from"):
        await episode.correct("Go on.")

    _, packet = await quick.run(f"fix; echo more >> README.md; echo >> {TAX}", start_from=episode)
    assert packet.judgement.findings[0].subjects == ("README.md", TAX)
    finished, packet = await quick.run("fix", start_from=episode)
    assert packet.blockers == []
    assert finished.record.spec.owns == (PRICE,)
    await finished.close("ship")
    assert "# VAT" in quick.read(TAX)


@pytest.mark.slow
async def test_its_trees_outlast_the_branch_the_cache_and_the_forgetting_of_another(quick, branch):
    branch()
    kept, _ = await judged(quick, "work")
    other, _ = await judged(quick, "work", owns=TAX)
    quick.sh("git branch -qD work; git reflog expire --expire=now --all; git gc -q --prune=now")
    await quick.sol.forget(other)
    await quick.sol.gc(0)
    assert other.record.subject == "(forgotten)"
    assert other.packet.blockers == ["not-owned"]
    await kept.close("ship")
    assert quick.fixed


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ref": "nowhere"}, "Unknown ref 'nowhere'"),
        ({"base": "nowhere"}, "Unknown ref 'nowhere'"),
        ({"ref": "main"}, "already part of HEAD"),
        ({"ref": "main", "patch": "x.patch"}, "Both a ref and a patch"),
        ({"patch": "missing.patch"}, "No such file"),
        ({"patch": "README.md"}, "holds no diff"),
        ({"patch": "--- a/x\n+++ b/x\n"}, "path of a file"),
        ({"model": "local/script"}, "Unknown argument 'model'"),
        ({"check": "none", "holdout": "tests"}, "holdout needs a check"),
    ],
)
async def test_a_refusal_names_its_cause_and_records_nothing(quick, options, cause):
    with refused("bad-input", cause):
        await quick.sol.judge(**options)
    assert quick.sol.episodes() == []
