"""Snapshots of the checkout, views of them for workers and checks, and writing a result back."""
