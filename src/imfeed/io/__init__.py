"""Bytes in and out: caches, memory maps, remote transport and image decoders. It knows nothing of data sets."""
