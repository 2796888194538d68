"""Splits the whole run of a check by file into jobs, and makes one result of theirs."""
