"""Computations made of builtins, for every front end and target. None knows a source's ops."""
