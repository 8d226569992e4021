"""`tf.lite`'s converter, so that a script which uses it needs only another import."""
