"""How integers stand for real numbers, and within which limits."""
