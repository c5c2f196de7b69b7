"""Results as rounded figures, sentences, tables and JSON."""
