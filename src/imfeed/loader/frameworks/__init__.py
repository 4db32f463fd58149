"""Delivers rendered arrays as each framework's own types."""
