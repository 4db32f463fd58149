"""From a data set to batches: order, ranks, prefetch, buffers and hand-over."""
