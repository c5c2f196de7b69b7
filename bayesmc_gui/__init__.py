"""The BayesMC window."""
