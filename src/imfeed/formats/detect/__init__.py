"""Decides which format some files are in."""
