"""The command line: arguments, exit codes and all printing."""
