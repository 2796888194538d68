"""What a new test claims to check."""

import pytest
from support.readings import code_of

from sol_kernel.judge.reading import vacuity
from sol_kernel.judge.reading.vacuity import Claim


@pytest.mark.parametrize(
    ("body", "claim"),
    [
        ("assert total(1) == 2 or True", Claim.FEIGNED),
        ("assert (total(1) == 2, 'wrong')", Claim.FEIGNED),
        ("return\n    assert total(1) == 2", Claim.FEIGNED),
        ("for x in []:\n        assert total(x)", Claim.FEIGNED),
        ("def check():\n        assert total(1) == 2", Claim.FEIGNED),
        ("shop.total = lambda x: 2\n    assert shop.total(1) == 2", Claim.FEIGNED),
        ("pass", Claim.FEIGNED),
        ("assert total(1) == 2", Claim.ABOUT_THE_CHANGE),
        ("total(1)", Claim.ABOUT_THE_CHANGE),
        ("before = total(1)\n    shop.reset()\n    assert total(1) == before", Claim.ABOUT_THE_CHANGE),
        ("assert shop.vat(1) == 2", Claim.OTHER),
        ("assert [shop for shop in shop.branches()]", Claim.OTHER),
        ("assert subprocess.call('shop') == 0", Claim.OTHER),
    ],
)
def test_what_a_new_test_claims(body, claim):
    [code] = code_of(f"import shop, subprocess\nfrom shop import total\ndef test_it():\n    {body}\n")
    [test] = vacuity.written_tests(code, ())
    assert vacuity.claim_of(code, test, {"total"}) is claim
