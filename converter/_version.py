"""The release, which files and batch records state."""

VERSION = "0.2.0"
