"""Made-up episodes, for the dashboard."""

from sol_kernel.base.codes import Grade
from sol_kernel.domain.summary import Summary

START = 1_700_000_000
DAY = 86400
HOSTILE_NAMES = [
    '</text><script>alert(1)</script><image href="x" onerror="alert(2)"/>',
    '" onload="alert(3)',
    "W" * 5000,
    "W" * 2500 + "x" + "W" * 2500,
    "通义千问/超长的模型名称" * 5,
    "a\x00b\x1b[31m\u202e\udc80\uffff\nc",
    "z" + "\u0301\u0316" * 200,
    "$1 and $2 &amp; ]]>",
    "",
    "/",
]


def row(name, outcome="ship", **fields):
    usual = {"model": "m/a", "line": name, "cost": 0.05, "opened_at": START, "grade": "confirmed", "blockers": ()}
    closing = {"outcome": outcome, "reason": "verdict"} if outcome else {"stage": "undecided"}
    return Summary(id=name, **{**usual, **closing, **fields})


def history(rng, prices, *, episodes=400, days=30):
    """Episodes of the models in `prices`, oldest first. A price of None is unknown."""
    skill = {model: rng.random() for model in prices}
    models = list(prices)
    rows = []
    for number, offset in enumerate(sorted(rng.uniform(0, days * DAY) for _ in range(episodes))):
        model = models[number % len(models)]
        grade = rng.choice(list(Grade)).value
        ships = grade != "blocked" and rng.random() < skill[model]
        outcome = "ship" if ships else rng.choices(["rethink", None], [30, 1])[0]
        fields = {
            "model": model,
            "cost": prices[model] and prices[model] * rng.uniform(0.5, 1.5),
            "opened_at": START + offset,
            "grade": grade,
            "blockers": ("tests-failing",) if grade == "blocked" else (),
            "undone": ships and rng.random() < 0.1,
            "task": f"Add return type annotations to every public function of src/shop/module_{number}.py",
            "checkout": "/code/shop",
        }
        rows.append(row(f"ep-{number:08x}", outcome, **fields))
    return rows
