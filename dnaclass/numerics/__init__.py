"""Linear algebra and statistics on arrays. Nothing here knows of DNA or files."""
