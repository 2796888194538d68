"""A model called from the kernel."""
