"""Brings logger files in. `files` and `following` read them in steps, and `importer` commits each step."""
