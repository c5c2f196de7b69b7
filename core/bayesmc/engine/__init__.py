"""Draws, the run loop and its result."""
