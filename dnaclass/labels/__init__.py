"""Where records get their classes, and the lineages that classes may form."""
