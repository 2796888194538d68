import inspect

import pytest
from support import spending
from support.shop import command
from support.spending import PRIVATE, RIGHT, SKIPS_NAN, writing

REWRITE = '%%rewrite spend --same-on "spend(df)" "df.head(0)" --faster 2 --model {}\nMake it fast.'


@pytest.mark.exhaustive
@pytest.mark.slow
def test_a_slow_function_over_100_000_rows(shop, kernel):
    shop.models({"local/hasty": command(writing(SKIPS_NAN)), "local/careful": command(writing(RIGHT))})
    set_up = [
        "%load_ext sol_kernel\nimport numpy as np\nimport pandas as pd",
        f"PRIVATE = {PRIVATE!r}\n{inspect.getsource(spending.orders)}\ndf = orders(100_000, missing=100)",
        inspect.getsource(spending.spend),
    ]
    for cell in set_up:
        kernel.run(cell)
    blocked = kernel.attempt(REWRITE.format("local/hasty"))
    assert "blocker results-differ" in blocked.text
    html = next(bundle["text/html"] for bundle in blocked.outputs.values() if "text/html" in bundle)
    outside, _, inside = html.partition("sol-model-text")
    assert PRIVATE in inside and "<table" in inside and PRIVATE not in outside

    confirmed = kernel.run(REWRITE.format("local/careful"))
    assert "confirmed, no blockers" in confirmed and "times as fast" in confirmed
    added = kernel.attempt("%verdict ship").added
    assert added.endswith(RIGHT.rstrip())
    assert kernel.run("'iterrows' in spend.__code__.co_names") == "True"

    kernel.restart()
    for cell in set_up:
        kernel.run(cell)
    replayed = kernel.run(REWRITE.format("local/careful"))
    assert "This is a replay" in replayed and "no longer" not in replayed
    assert kernel.attempt("%verdict ship").added is None
    kernel.run(added)
    kernel.run("df = df.head(50)")
    assert "Your inputs are no longer the ones" in kernel.run(REWRITE.format("local/careful"))
    assert len(shop.sol.episodes()) == 2


@pytest.mark.slow
def test_calls_as_people_type_them_and_code_that_was_edited_since(shop, kernel):
    shop.worker(writing("def scale(x, by=2):\n    return by * x\n"))
    kernel.run("%load_ext sol_kernel\ndef scale(x, by=2):\n    return x * by\npair = (1, 2)")
    for line, why in [
        ("scal --same-on 1", "NameError: name 'scal'"),
        ("scale --same-on scale(1, 2)", "Give each call in quotes"),
        ("scale --same-on 'scale(y)'", "NameError: name 'y'"),
        ("scale --same-on 'list(map(scale, pair))'", "Give each call in quotes"),
        ("scale", "--same-on"),
    ]:
        assert why in kernel.attempt(f"%%rewrite {line}\nTidy it.").text
    cell = """%%rewrite scale --same-on "scale(*pair)" "3, by=4" scale(5) --out episode\nTidy it."""
    assert "on 3 calls" in kernel.run(cell)
    assert "by * x" in kernel.attempt("await episode.close('ship'); None").added
    kernel.run("def scale(x, by=2):\n    return x * by + 1")
    assert "results-differ" in kernel.run(cell)
