"""Ways to lose less by rounding."""
