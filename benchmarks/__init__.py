"""liteconvert and TFLiteConverter side by side, on full-size models."""

import sys

# `ru_maxrss` counts bytes on macOS and kibibytes elsewhere.
RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
