"""How a packet speaks of the acceptance tests."""

import pytest
from support.shop import PRICE

pytestmark = pytest.mark.slow


async def test_lines_that_only_acceptance_tests_run_are_not_said_to_run_in_no_test(shop):
    add_half = f"fix; printf 'def half(x):\\n    return x / 2\\n' >> {PRICE}"
    _, packet = await shop.run(add_half, accept="from shop import price\nassert price.half(4) == 2")
    assert packet.grade == "confirmed"
    assert "1 of 3 changed statements did not run in any test of the project" in packet.render()


async def test_a_failure_is_shown_without_its_colours(shop):
    accept = "def test_it():\n    raise AssertionError(chr(27) + '[91mred' + chr(27) + '[0m')"
    _, packet = await shop.run("fix", accept=accept)
    assert "test_it: AssertionError: red\n" in packet.render()
