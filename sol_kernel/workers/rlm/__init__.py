"""A child that the RLM host starts for us."""
