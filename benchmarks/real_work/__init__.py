"""Judges real work: a library's recent commits, or real models' patches. See docs/benchmarks.md."""
