"""From a data set to batches: order, ranks, prefetching and delivery to frameworks."""
