"""`load(url, stream=True)`: lists and counts remote shards, which the formats then read one by one."""
