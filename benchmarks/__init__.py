"""liteconvert and TFLiteConverter side by side, on full-size models."""
