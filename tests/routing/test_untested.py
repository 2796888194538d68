"""The router on tasks with no test, where verdicts are most of the evidence."""

import pytest

from sol_kernel.base.codes import Grade
from sol_kernel.routing.learned.leaks import Leaks
from sol_kernel.routing.learned.router import Choice, Router

COSTS = {"small": 0.05, "medium": 0.3, "large": 1.0}


def hear(router, model, verdicts):
    for verdict in verdicts:
        router.observe(Choice(model, tested=False), accepted=True, cost=COSTS[model], verdict=verdict)


def test_passes_alone_do_not_move_it_from_the_strongest_model():
    router = Router(list(COSTS))
    hear(router, "large", [None] * 100)
    assert router.choose(tested=False).model == "large"


def test_it_moves_down_on_easy_work_and_back_up_when_that_goes_wrong():
    router = Router(list(COSTS))
    hear(router, "large", [True] * 20)
    cheaper = router.choose(tested=False).model
    assert cheaper != "large"
    hear(router, cheaper, [False, True] * 4)
    assert router.choose(tested=False).model == "large"


def test_on_hard_work_it_settles_on_the_strongest_model():
    router = Router(list(COSTS))
    wrong_one_in = {"small": 2, "medium": 2, "large": 4}
    uses = dict.fromkeys(COSTS, 0)
    for _ in range(200):
        model = router.choose(tested=False).model
        uses[model] += 1
        hear(router, model, [uses[model] % wrong_one_in[model] != 0])
    assert uses["large"] >= 180


def test_a_default_that_does_well_stands_and_one_that_fails_is_left_with_a_reason():
    router = Router(list(COSTS), default="small")
    hear(router, "small", [True] * 8 + [False])
    assert router.choose(tested=False).model == "small"
    hear(router, "small", [False] * 3)
    choice = router.choose(tested=False)
    assert choice.model == "large"
    assert choice.reason == "learned: the default failed 4 of 12 tasks"


def test_it_learns_how_often_each_grade_is_wrong():
    leaks = Leaks(Grade.NOTHING_BROKE)
    for _ in range(100):
        leaks.count_pass(Grade.MODEL_TESTED, True)
        leaks.count_pass(Grade.CONFIRMED, True)
        leaks.count_pass(Grade.CONFIRMED, False)
        leaks.count_rejection()
    assert leaks.at(Grade.MODEL_TESTED) < 0.1
    assert leaks.at(Grade.CONFIRMED) > 0.8


@pytest.mark.parametrize("argument", ["verdict", "grade"])
def test_a_word_that_is_no_verdict_or_grade_is_refused(argument):
    with pytest.raises(ValueError, match=f"{argument} must be"):
        Router(["a"]).observe(Choice("a"), accepted=True, cost=0.1, **{argument: "ship"})
