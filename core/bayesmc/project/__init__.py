"""The project file: its schema, its editing and its compilation to a model."""
