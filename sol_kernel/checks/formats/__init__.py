"""Readers of the formats, other than JUnit XML, in which tools give their results. One file each."""
