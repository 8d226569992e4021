"""Quantization: calibrate, plan, apply. `driver` is the way in."""
