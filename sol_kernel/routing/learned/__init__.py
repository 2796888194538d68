"""The router that learns from outcomes. It does no I/O."""
