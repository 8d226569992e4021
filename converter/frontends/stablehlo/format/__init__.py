"""Reading StableHLO's portable bytecode, and the file that `jax.export` wraps it in."""
