"""Formats turn files into sources. To add one, write its file and add a row to `imfeed.formats.registry`."""
