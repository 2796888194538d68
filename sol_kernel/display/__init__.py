"""Static HTML and text for people. It imports no IPython, and all model text passes through `markup.py`."""
