"""Describing models and conversions, as data, as text and as a page."""
