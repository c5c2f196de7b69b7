"""From priors and observations to a posterior."""
