"""Editors of the project."""
