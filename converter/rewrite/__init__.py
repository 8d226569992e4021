"""Building and rewriting graphs."""
