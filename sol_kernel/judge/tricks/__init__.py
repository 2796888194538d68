"""Readings of a diff that say where a probe is worth its run, and how to edit the code for it. None runs anything."""
