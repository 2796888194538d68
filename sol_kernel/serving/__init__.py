"""Carries out the commands where there is no notebook. The terminal and the MCP server share it."""
