"""Capability packages: a tool runs only inside the agent that its package defines."""
