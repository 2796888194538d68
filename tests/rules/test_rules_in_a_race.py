"""A routing rule is asked for each racer."""

import pytest
from support.shop import FIX, PRICE, TASK, command


@pytest.mark.slow
@pytest.mark.parametrize("pick", [False, True])
async def test_a_race_that_a_rule_cuts_short_says_so(quick, pick):
    quick.models({"local/a": command(FIX), "local/b": command(FIX)})
    quick.sol.on_route(lambda spec, models: "local/b", name="always_b")
    episode = await quick.sol.solve(TASK, owns=[PRICE], race=2, pick=pick)
    assert episode.packet.blockers == []
    assert "only 1 of 2 racers started: The rule always_b" in episode.packet.render()
