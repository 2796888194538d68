"""Plumbing that knows nothing of episodes."""
