"""Results, draws and drawings as files for other programs."""
