"""Formats turn files into sources. They are in the sub-folders, and what they share is here.

To add one, write its file and add a row to `imfeed.formats.detect.precedence`.
"""
