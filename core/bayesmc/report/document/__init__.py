"""A report to sign: one structure, and its two renderings as PDF and HTML."""
