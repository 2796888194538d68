"""Twenty small tasks with hidden tests, for comparing workers on one model."""
