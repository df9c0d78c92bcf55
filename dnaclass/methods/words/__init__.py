"""Models of long k-mers and of motifs."""
