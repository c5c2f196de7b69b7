"""Features and measuring tools: their sections, their compiling, and access to them without a run."""
