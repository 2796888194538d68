"""A cell that failed: its text, what it reads, where it raised, and what a worker may hear of that."""
