"""Every guess about how a table is written: its delimiter, its header and its decimal marks."""
