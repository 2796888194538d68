"""The life of an episode. Start with `delegation.py`."""
