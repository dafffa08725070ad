"""What stored readings show of a device: its figures, its chart, and the audit report in HTML and CSV."""
