"""What work runs on: compiled kernels, threads, the work queue, keyed draws, and this process's rank."""
