"""Changes between epochs: their sections, their compiling, and access to them without a run."""
