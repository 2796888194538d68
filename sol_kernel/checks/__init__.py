"""Runs a project's check on one captured tree, with recorded dependencies."""
