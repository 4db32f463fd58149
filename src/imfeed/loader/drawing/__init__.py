"""Draws batches for people to look at. It needs Pillow, so it is imported only when it is used."""
