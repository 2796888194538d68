"""Judges real work: a library's recent commits, or real models' patches. See docs/real-work.md."""
