"""What is written beside or into a flatbuffer for the app that takes it."""
