"""Data-logger files: what their layout is, and what their rows say. Each takes lines of text, a block at a time."""
