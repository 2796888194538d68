"""The program that confines one command without namespaces. It runs by path, and imports nothing of sol_kernel."""
