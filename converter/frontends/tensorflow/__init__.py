"""TensorFlow's files, and the lowering of its ops."""
