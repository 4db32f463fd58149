"""The catalog: from a data set's name to verified files. It knows nothing of pixels."""
