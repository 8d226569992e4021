"""From TensorFlow's nodes to ordered bodies: calls inlined, and control flow nested."""
