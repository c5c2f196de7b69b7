"""Readers and writers of scan files."""
