"""Files on disk: imfeed's own folder, atomic writes, caches and memory maps."""
