"""Fetches what a URL names, so that the formats read it as local files."""
