"""Files on disk: memory maps, compressed files, and the cache of files derived from the user's data."""
