"""Running models: the bundled NumPy interpreter, and the same calls on LiteRT and TFLite Micro."""
