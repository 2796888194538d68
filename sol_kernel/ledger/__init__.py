"""The append-only record of all that happened, which several kernels share."""
