"""Scanner models and what they say about scanned points."""
