"""Runs programs confined. There is no unconfined mode."""
