"""Images inside zip and tar archives: folders of them, and WebDataset's shards."""
