"""What `--vars` puts into a task."""

import pytest
from sol_kernel_magics.variables import filled_in


def test_code_is_given_as_its_source():
    def double(x):
        return 2 * x  # twice

    class Empty:
        pass

    namespace = {"double": double, "Empty": Empty, "n": 3, "len": len}
    text = filled_in(namespace, "{double}|{Empty}|{n}|{len}", namespace)
    assert text == "def double(x):\n    return 2 * x  # twice|class Empty:\n    pass|3|<built-in function len>"


@pytest.mark.slow
def test_a_frame_is_given_as_its_schema():
    import pandas as pd

    text = filled_in({"df": pd.DataFrame({"amount": [77123]})}, "{df}", ["df"])
    assert "amount" in text
    assert "77123" not in text
