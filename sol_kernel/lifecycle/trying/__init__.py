"""Runs the orchestrator's cells on an episode's work, in a kernel inside its sandbox. Start at `sessions.py`."""
