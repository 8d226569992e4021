"""How near answers are to a reference's, for the quantizer and for validation alike."""
