"""Which new state calls for a probe."""

import pytest
from support.readings import code_of

from sol_kernel.judge.reading import state


@pytest.mark.parametrize(
    ("body", "is_repeated"),
    [
        ("global n\n    n += 1\n    return n", True),
        ("total.n = getattr(total, 'n', 0) + 1\n    return x + total.n", True),
        ("return ANSWERS.pop(0)", True),
        ("os.environ['N'] = os.getenv('N', '') + 'x'\n    return len(os.environ['N'])", True),
        ("global n\n    n += 1\n    return x", False),
        ("first, *rest = x\n    rest.append(first)\n    return rest", False),
        ("out.write(x)\n    return x", False),
        ("return x\ndef book(seat):\n    TAKEN.add(seat)\n    return len(TAKEN)", False),
    ],
)
def test_only_state_that_can_reach_an_old_answer_is_probed(body, is_repeated):
    found = state.stateful_functions(code_of(f"def total(x):\n    {body}\n", "def total(x):\n    return x\n"))
    assert any(not function.is_meant_to_differ for function in found) == is_repeated
