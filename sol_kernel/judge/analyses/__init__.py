"""Further questions about a change, one file each. `judging.py` lists them."""
