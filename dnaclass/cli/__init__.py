"""The command line: the only place for click, rich and exit statuses."""
