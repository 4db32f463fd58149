"""From a data set to batches: order, ranks, prefetch, buffers and hand-over. The only mutable state lives here."""
