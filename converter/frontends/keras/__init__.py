"""Keras files, which only Keras can turn into a graph."""
