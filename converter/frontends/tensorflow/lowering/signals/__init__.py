"""Lowerings of the ops on images and sound."""
