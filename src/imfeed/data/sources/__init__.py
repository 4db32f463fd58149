"""Sources: numbered samples with pixels, labels and columns. They know nothing of transforms or batches."""
