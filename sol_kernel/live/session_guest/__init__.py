"""Runs in the sandbox as `sol_session`, on the project's Python: an IPython kernel, and the client that drives it.

Both ends of every socket are in the sandbox. The host sees only lines of JSON on the standard streams.
"""
