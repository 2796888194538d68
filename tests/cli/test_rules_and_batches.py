"""Exit statuses and hints of the command, where it meets rules, batches and git's habits."""

import json

import pytest
from support.command import facts, sol_kernel
from support.shop import FIX, PRICE, TASK

pytestmark = pytest.mark.slow

TWO_RULES = """
from sol_kernel.rules import on_verdict

on_verdict(lambda change: "Too large.", name="small")
on_verdict(lambda change: None, name="content")
"""


def test_judge_waives_a_rule_by_its_name_only_if_it_blocks(quick):
    (quick.home / "rules.py").write_text(TWO_RULES)
    quick.configure(rules="rules.py")
    quick.sh("save; fix")
    assert facts(quick, "judge", "--waive", "rule:content", status=1)["waived"] == []
    assert facts(quick, "judge", "--waive", "rule:small")["waived"] == ["rule"]
    summary = quick.outside / "summary.md"
    assert facts(quick, "judge", "--waive", "Rule:Small", "--markdown", summary)["blockers"] == []


@pytest.mark.parametrize(("files", "status"), [([PRICE], 0), ([PRICE, "src/shop/tax.py"], 1)])
def test_shipping_a_batch_says_by_its_status_whether_a_task_is_left(quick, files, status):
    quick.worker(FIX)
    batch = facts(quick, "batch", TASK, "--each", *files, status=status)["batch"]
    assert f"Shipped 1 of {len(files)}" in sol_kernel(quick, "verdict", "ship", batch, status=status).stdout
    assert quick.fixed


def test_undo_without_an_id_names_what_was_shipped(quick):
    quick.worker(FIX)
    episode = facts(quick, "delegate", TASK, "--owns", PRICE)["episode"]
    assert "no ship" in sol_kernel(quick, "undo", status=2).stderr
    sol_kernel(quick, "verdict", "ship", episode)
    assert f"Shipped: {episode}." in sol_kernel(quick, "undo", status=2).stderr


def test_committed_work_and_a_range_are_pointed_to_base(quick):
    quick.sh("fix; save")
    assert "judge it with a --base" in sol_kernel(quick, "judge", status=1).stdout
    assert "its start as --base" in sol_kernel(quick, "judge", "HEAD~1..HEAD", status=2).stderr


@pytest.mark.parametrize(("body", "decision"), [("return 'Too large.'", "block"), ("return 1 / 0", None)])
def test_the_stop_hook_sends_an_agent_back_for_a_rule_that_blocks_and_not_one_that_fails(quick, body, decision):
    (quick.home / "rules.py").write_text(f"def on_verdict(change):\n    {body}\n")
    quick.configure(rules="rules.py")
    quick.sh("save; fix")
    answer = json.loads(sol_kernel(quick, "judge", "--hook", input="{}").stdout)
    assert answer.get("decision") == decision
    assert "rule" in answer["reason" if decision else "systemMessage"]
