"""The MCP server: the commands, as tools for an agent that orchestrates."""
