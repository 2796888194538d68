import pytest
from support.model_server import Say
from support.shop import PRICE

from sol_kernel.base.codes import Grade
from sol_kernel.domain.filekinds import owns_a_place_for_tests
from sol_kernel.domain.spec import Spec
from sol_kernel.workers import prompts

FILES = ("src/shop/price.py", "src/cart/test_cart.py", "tests/test_price.py")


@pytest.mark.parametrize(
    ("owns", "has_a_place"),
    [
        (".", True),
        ("tests", True),
        ("tests/test_new.py", True),
        ("src/cart", True),
        ("**/*.py", True),
        ("src/shop", False),
        ("src/shop/price.py", False),
    ],
)
def test_a_place_for_tests(owns, has_a_place):
    assert owns_a_place_for_tests([owns], FILES) is has_a_place


@pytest.mark.parametrize(("owns", "is_invited"), [(PRICE, False), ("tests", True)])
async def test_a_worker_is_invited_to_add_tests_only_where_it_may(quick, owns, is_invited):
    _, packet = await quick.run("cat $SOL_PROMPT_FILE", owns=owns)
    assert ("You may add tests" in packet.record.worked.reply.text) is is_invited
    assert packet.blockers == ["empty-change"]  # repeating the prompt is not declining


def test_a_required_test_is_asked_for_from_the_start():
    spec = Spec(task="t", owns=(".",), require=Grade.MODEL_TESTED)
    assert "Add a test that fails without" in prompts.task_prompt(spec, [], may_add_tests=True)
    assert "Add a test" not in prompts.task_prompt(spec, [], may_add_tests=False)


@pytest.mark.slow
@pytest.mark.parametrize("tools", [True, False])
async def test_a_model_can_decline_with_tools_or_without(quick, server, tools):
    quick.models({"any/coder": server.entry(tools=tools)})
    server.steps = [Say("I looked.\nCANNOT BE DONE: the two tests contradict each other.")]
    episode, packet = await quick.run()
    assert ("CANNOT BE DONE" in str(server.requests[0])) == tools
    assert packet.blockers == ["worker-declined"]
    await (await episode.correct("Try again.")).wait(120)
    assert "cannot be done honestly" in str(server.requests[-1])
