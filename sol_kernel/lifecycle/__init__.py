"""The flow of an episode. Start with `driver.py`."""
