"""Lineages: their text, their ranks and their tree."""
