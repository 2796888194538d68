"""The operator's rules."""

import pytest

from sol_kernel.domain.config import Prior, Rule
from sol_kernel.routing.rules import by_default, by_rule

PRIOR = Prior(
    default="m/b",
    rules=(
        Rule(model="m/d", domain="python", difficulty="hard"),
        Rule(model="m/c", domain="Python"),
        Rule(model="m/a", domain="docs", difficulty="easy"),
    ),
)


@pytest.mark.parametrize(
    ("survivors", "domain", "difficulty", "model", "reason"),
    [
        ("abcd", "python", "hard", "m/d", "rule 1"),
        ("abc", "python", "hard", "m/c", "rule 2"),
        ("abcd", "python", None, "m/c", "rule 2"),
        ("abcd", "docs", None, "m/b", "the default"),
        ("abcd", None, "hard", "m/b", "the default"),
        ("ad", "python", "easy", "m/a", "first usable model"),
    ],
)
def test_rules_then_the_default_then_the_first_survivor(survivors, domain, difficulty, model, reason):
    models = [f"m/{letter}" for letter in survivors]
    decision = by_rule(PRIOR, models, domain, difficulty) or by_default(PRIOR, models)
    assert decision.model == model
    assert decision.reason == reason
    assert len(decision.candidates) == len(models)
