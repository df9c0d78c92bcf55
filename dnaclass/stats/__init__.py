"""Statistics on arrays, which know nothing of DNA."""
