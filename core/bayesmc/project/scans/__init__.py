"""Scanners and scans: their sections, their compiling, and access to them without a run."""
