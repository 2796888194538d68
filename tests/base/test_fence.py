"""Model text stays inside the fence."""

import unicodedata

from support.seeded import PIECES, seeds

from sol_kernel.base.fence import Fence, clip
from sol_kernel.base.masking import Masker


@seeds
def test_nothing_leaves_the_fence(rng):
    for _ in range(200):
        fence = Fence()
        text = "".join(rng.choices([*PIECES, fence.closing, fence.opening, fence.token], k=30))
        first, *inner, last = fence.around(clip(text, rng.randint(40, 600), tail=rng.random())).splitlines()
        assert first == fence.opening
        assert last == fence.closing
        inside = "".join(inner)
        assert fence.token not in inside
        assert not [char for char in inside if unicodedata.category(char).startswith("C")]
        assert "\ufe01" not in inside


@seeds
def test_no_part_of_a_secret_survives_a_cut(rng):
    secret = "Zq7-" + "".join(rng.choices("ABCDEFGHJK", k=30))
    masker = Masker(environ={"SOME_TOKEN": secret, "KEY_DIR": "/usr/share"})
    stream = f"/usr/share/x {secret} ".encode() * 900
    for _ in range(50):
        head = rng.randint(5000, 9000)
        tail = rng.randint(5000, 9000)
        cut = masker.mask_ends(stream[:head], 1, stream[-tail:])
        whole = masker.mask_ends(stream[:head], 0, stream[head:])
        text = cut + whole
        assert not any(secret[at : at + 4] in text for at in range(len(secret) - 3))
        assert "/usr/share/x [masked]" in text
