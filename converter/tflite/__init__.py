"""The TFLite file format: writing a program to a flatbuffer, and reading one back."""
