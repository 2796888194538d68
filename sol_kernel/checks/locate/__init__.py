"""Finds on this machine the environments, tools and caches that a project uses. Nothing here runs a program."""
