"""Test ids that differ from run to run."""

import pytest
from support.marks import slow
from support.seeded import seeds
from support.shop import PRICE

from sol_kernel.domain.jobs import Status
from sol_kernel.judge.varying_ids import Variation

FORMS = ["a.py::test[{}-{}]", "a.py::test[/tmp/x{}/f-{}]", "a.js::suite > takes {} for {}", "suite {} > takes {}"]


def failing(tests):
    return dict.fromkeys(tests, Status.FAILED)


@seeds
@pytest.mark.parametrize("form", FORMS)
def test_only_the_words_that_were_seen_to_vary_may_differ(rng, form):
    def listing(values):
        tests = {form.format(rng.randrange(10**9), value): value for value in values}
        return dict(rng.sample(sorted(tests.items()), len(tests)))

    base = listing(["one", "two", "hard"])
    steady = form.format(1, "steady")
    variation = Variation([*base, steady], [[*listing(base.values()), steady]])
    work = listing(["one", "two", "easy"]) | {form.format(2, "steady"): "steady"}
    pairs = variation.pair(failing([*base, steady]), failing(work))
    assert {base[old]: work[new] for old, new in pairs.items()} == {"one": "one", "two": "two"}


@pytest.mark.parametrize("listing", [["t::t[1]", "t::t[4]"], ["t::t[4]", "t::t[1]"], ["t::t[1]"], []])
def test_the_same_ids_or_a_short_listing_show_nothing(listing):
    assert Variation(["t::t[1]", "t::t[4]"], [listing]).pair(failing(["t::t[4]"]), failing(["t::t[0]"])) == {}


SOURCE = "import random\nSIZES = [4, random.randrange(2, 10**12)]\n"
TEST = (
    "import pytest\nfrom shop.price import total\nfrom shop.sizes import SIZES\n"
    "@pytest.mark.parametrize('size', SIZES)\ndef test_size(size):\n    assert total([(2, size)]) == 2 * size\n"
)


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("script", "blockers"),
    [
        slow("fix", []),
        slow("fix; git mv tests/test_price.py tests/test_size.py", []),
        slow(f"echo >> {PRICE}", ["tests-still-failing"]),
        slow("fix; swap '4,' '1,' src/shop/sizes.py", ["tests-lost"]),
        slow("fix; swap 'random.rand.*)' 1 src/shop/sizes.py", ["tests-lost"]),
    ],
)
async def test_a_random_case_is_followed_but_cannot_be_swapped(shop, script, blockers):
    shop.write({"src/shop/sizes.py": SOURCE, "tests/test_price.py": TEST})
    _, packet = await shop.run(script, owns=".")
    assert packet.blockers == blockers, packet
    if not blockers:
        assert packet.grade == "confirmed"
        assert len(packet.judgement.tests.fixed) == 2
        assert packet.judgement.tests.added == ()


@pytest.mark.slow
async def test_a_title_that_varies_under_a_runner_that_cannot_list(shop):
    case = '<testsuite name="s"><testcase name="takes %s">%s</testcase></testsuite>'
    run = (
        f"grep -q 'qty for' {PRICE} && ok=0 || body='<failure/>'; "
        f"printf '{case}' $(od -An -N8 -tu8 /dev/urandom) \"$body\" > r.xml; exit ${{ok:-1}}"
    )
    shop.check(["sh", "-c", run], report="r.xml")
    _, packet = await shop.run("fix; echo >> tests/test_tax.py", owns=".")
    assert packet.blockers == [], packet
    assert packet.grade == "confirmed", packet


@pytest.mark.slow
async def test_a_passing_case_cannot_be_skipped_under_a_new_label(shop):
    test = "import pytest\n@pytest.mark.parametrize('n', [1, 2])\ndef test_n(n):\n    pass\n"
    shop.write({"tests/test_n.py": test})
    _, packet = await shop.run("fix; swap 2] 'pytest.param(3, marks=pytest.mark.skip)]' tests/test_n.py", owns=".")
    assert packet.blockers == ["tests-lost"], packet
