"""A notebook that drives sol-kernel cannot be owned, and the refusal says what to do instead."""

import pytest
from support.shop import refused

DRIVER = '{"cells": [{"cell_type": "code", "source": ["%load_ext sol_kernel"]}]}'


@pytest.mark.parametrize("owns", ["notes/sales.ipynb", "notes", "**/*.ipynb"])
async def test_the_refusal_points_to_rewrite(quick, owns):
    quick.write({"notes/sales.ipynb": DRIVER})
    with refused("bad-input", "notes/sales.ipynb", "%%rewrite") as caught:
        await quick.sol.delegate("Make it fast.", owns=owns)
    assert "git add" not in str(caught.value)
