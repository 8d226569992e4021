"""StableHLO, as JAX exports it: alone, or inside a SavedModel's XlaCallModule node."""
