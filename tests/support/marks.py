import pytest


def slow(*values):
    """A case of a parametrised test that only CI runs."""
    assert not any(getattr(value, "__name__", "").startswith("test_") for value in values), "use pytest.mark.slow"
    return pytest.param(*values, marks=pytest.mark.slow)
