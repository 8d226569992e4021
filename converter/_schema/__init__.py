"""Tables generated from the sources in schema/."""
