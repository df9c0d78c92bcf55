"""Where records get their classes."""
