"""A coding agent, spoken to over the Agent Client Protocol."""
