"""Runs inside a sandbox, as the package `sol_live`. So it imports its own modules relatively, and no other of ours."""
