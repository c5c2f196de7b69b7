"""Units, formulas, distributions and correlations."""
