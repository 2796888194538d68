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


def test_it_finds_a_best_model_that_is_not_the_dearest():
    router = Router(list(COSTS))
    wrong_one_in = {"small": 2, "medium": 6, "large": 3}
    uses = dict.fromkeys(COSTS, 0)
    for _ in range(200):
        model = router.choose(tested=False).model
        uses[model] += 1
        hear(router, model, [uses[model] % wrong_one_in[model] != 0])
    assert uses["medium"] >= 160


@pytest.mark.parametrize(("rescues", "expected"), [(True, "medium"), (False, "large")])
def test_retries_show_which_model_should_go_first(rescues, expected):
    router = Router(list(COSTS))
    hear(router, "small", [False, True] * 20)
    for _ in range(20):
        hear(router, "large", [True, True])
        router.observe(Choice("large", tested=False), accepted=False, cost=COSTS["large"])
        retry = Choice("medium", failed=("large",), tested=False)
        router.observe(retry, accepted=True, cost=COSTS["medium"], verdict=rescues)
    assert router.choose(tested=False).model == expected


def test_it_moves_down_only_for_the_kind_of_task_that_is_easy():
    router = Router(list(COSTS))
    hard_wrong_one_in = {"small": 1, "medium": 2, "large": 4}
    uses = {difficulty: dict.fromkeys(COSTS, 0) for difficulty in ("easy", "hard")}
    for difficulty in ["easy", "hard"] * 100:
        choice = router.choose(difficulty=difficulty, tested=False)
        uses[difficulty][choice.model] += 1
        is_right = difficulty == "easy" or uses["hard"][choice.model] % hard_wrong_one_in[choice.model] != 0
        router.observe(choice, accepted=True, cost=COSTS[choice.model], verdict=is_right)
    assert uses["easy"]["large"] <= 20
    assert uses["hard"]["large"] >= 80


def test_a_default_is_left_for_a_cheaper_model_once_the_work_proves_easy():
    router = Router(list(COSTS), default="large")
    hear(router, "large", [True] * 9)
    assert router.choose(tested=False).model == "large"
    hear(router, "large", [True])
    choice = router.choose(tested=False)
    assert choice.model != "large"
    assert choice.reason == "learned: the default solved 10 of 10 tasks, so the work looks easy"


@pytest.mark.parametrize("cost", [0.0, None, 1e-9, 1e6])
@pytest.mark.parametrize("verdict", [True, False])
def test_a_long_run_of_one_verdict_leaves_it_able_to_choose(cost, verdict):
    router = Router(list(COSTS))
    for _ in range(150):
        router.observe(router.choose(tested=False), accepted=True, cost=cost, verdict=verdict)
    assert router.choose(tested=False).model in COSTS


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
