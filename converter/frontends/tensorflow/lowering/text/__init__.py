"""String ops and hashes."""
