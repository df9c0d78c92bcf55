"""Reads against reference genomes, by exact matches."""
