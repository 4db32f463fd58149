"""Data sets whose shards are fetched as they are needed. Each fetched shard is an ordinary `Dataset`."""
