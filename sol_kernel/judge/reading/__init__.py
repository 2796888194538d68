"""Readings of a change that run nothing. The analyses decide what to make of them."""
