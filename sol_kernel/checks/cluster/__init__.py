"""Runs checks on the workers of a Dask cluster. The modules named `node*` run there, and the rest in the kernel."""
