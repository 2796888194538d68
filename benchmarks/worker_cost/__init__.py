"""What one scripted task costs through the builtin worker, and through mini-swe-agent."""
