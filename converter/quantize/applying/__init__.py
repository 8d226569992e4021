"""Building the quantized program from a plan."""
