"""The user's values: describing them, deriving inputs from them, and comparing results."""
