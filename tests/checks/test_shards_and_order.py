"""A test that passes only after one in another file must not be taken for a failure of the project's."""

import pytest
from support.shop import PRICE

pytestmark = pytest.mark.slow

# The first split deals the files out in the order of their names.
IN_ORDER = {
    "tests/test_a.py": "import os\n\n\ndef test_opens():\n    os.environ['SHOP'] = 'open'\n",
    "tests/test_b.py": (
        "import os\n\nfrom shop import price\n\n\n"
        "def test_sells():\n    assert os.environ['SHOP']\n    assert price.CURRENCY == 'EUR'\n"
    ),
}


@pytest.fixture
def ordered(shop):
    shop.write(IN_ORDER)
    shop.check([shop.python, "-m", "pytest", "-q"], shards=2)
    return shop


async def test_the_check_runs_whole_if_its_first_split_parts_them(ordered):
    episode, packet = await ordered.run()
    assert packet.grade == "confirmed", packet.render()
    assert "only when" in packet.facts["degradations"]["not-sharded"]
    await episode.close("ship")
    later, packet = await ordered.run(f"echo '# more' >> {PRICE}")
    assert not packet.blockers
    assert ordered.whole_runs().count(later.record.tree) == 1


async def test_work_that_breaks_such_a_test_is_not_excused(ordered):
    _, packet = await ordered.run(f"fix; swap EUR USD {PRICE}", must_pass=["test_quantities"])
    assert packet.judgement.tests.broken == ("tests/test_b.py::test_sells",)


async def test_a_real_failure_costs_one_whole_run_and_the_shards_stay(shop):
    shop.check([shop.python, "-m", "pytest", "-q"], shards=2)
    first, packet = await shop.run(f"echo '# more' >> {PRICE}", must_pass=["test_empty"])
    assert "sharded" in packet.degradations
    assert shop.whole_runs().count(first.record.base) == 3
    await first.close("ship")
    _, packet = await shop.run(f"echo '# again' >> {PRICE}", must_pass=["test_empty"])
    assert "sharded" in packet.degradations
    assert shop.whole_runs().count(first.record.tree) <= 4
