"""The kinds of model that are read. Each is imported only when a model needs it."""
