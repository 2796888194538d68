"""`%evidence --show` prints one part of a packet."""

import pytest

pytestmark = pytest.mark.slow


def test_a_part_is_shown_by_page_and_misuse_is_explained(quick, kernel):
    quick.worker("fix; seq 10000 12000 > src/shop/numbers.txt")
    kernel.run("%load_ext sol_kernel")
    kernel.run("%delegate Fix. --owns src/shop")
    (episode,) = quick.sol.episodes()
    first = kernel.run("%evidence --show diff")
    assert f"page 1 of 2. Go on with `%evidence {episode.id} --show diff` and `--page 2`." in first
    assert "price * qty" in kernel.run("%evidence --show diff --page 2").partition("BEGIN MODEL TEXT")[2]
    assert "has 2 pages" in kernel.attempt("%evidence --show diff --page 3").text
    assert "Give --show too" in kernel.attempt(f"%evidence {episode.id} --page 2").text
