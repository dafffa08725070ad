"""A seeded run of faults against the real daemon, with every input busy. See docs/durability.md."""
