"""The members of zip and tar archives, read in place, and WebDataset's shards."""
