"""`sol-kernel judge` where nobody will give a verdict: in CI, before a push, and when a coding agent stops."""
