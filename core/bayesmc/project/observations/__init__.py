"""Observations and what is inferred from them: their sections, tables, compiling and edits."""
