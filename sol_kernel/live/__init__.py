"""Takes code and values from the running kernel, and compares what comes back from a sandbox."""
