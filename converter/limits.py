"""Bounds on what a model may ask for. Each is far above any real model's need."""

# Calls and control flow inside one another.
MAX_NESTING = 64
# TensorFlow nodes that are lowered for one model, after inlining and unrolling.
MAX_INLINED_NODES = 500_000
# One constant or variable.
MAX_CONSTANT_BYTES = 2**32
# Of one input. The runtimes count them in an int.
MAX_INPUT_ELEMENTS = 2**31 - 1
# NumPy 1.26 holds no more axes than this.
MAX_RANK = 32
