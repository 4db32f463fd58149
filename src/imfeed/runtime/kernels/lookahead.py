"""Prefetches the next images. After a shuffle each lies in other memory pages, and waiting for it is the main cost."""

from imfeed.runtime.kernels.memory import helper, int64_at, prefetch

BYTES_AHEAD = 4096
PAGES_AHEAD = 32


@helper
def image_ahead(addresses: int, sample: int, count: int, image_bytes: int) -> int:
    """The address of the image to prefetch while this sample is rendered."""
    if sample % PAGES_AHEAD == 0:
        # Translating an address stalls the CPU, but many such stalls in a row overlap.
        for later in range(sample, min(sample + PAGES_AHEAD + 2, count)):
            prefetch(int64_at(addresses)[later])
            prefetch(int64_at(addresses)[later] + image_bytes - 1)
    address: int = int64_at(addresses)[min(sample + 1 + BYTES_AHEAD // max(image_bytes, 1), count - 1)]
    return address
