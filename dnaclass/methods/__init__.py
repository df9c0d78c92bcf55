"""Discriminant rules on arrays. Nothing here knows of DNA or files."""
