"""What a task's words ask for."""

from sol_kernel.domain.spec import NO_TASK, Spec
from sol_kernel.judge.reading.task import Task


def test_a_forbidden_thing_is_not_asked_for():
    assert Task("Silence the warning.").asks_for("silenc")
    assert not Task("Mend it, and don't just silence the warning.").asks_for("silenc")


def test_the_stand_in_for_a_missing_task_says_nothing():
    assert Task.of(Spec(task=NO_TASK, owns=(".",))).text == ""
