"""Learning from samples what values each tensor takes."""
