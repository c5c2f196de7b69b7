"""Moments, densities, regions and tests, from draws."""
