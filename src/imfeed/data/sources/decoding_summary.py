"""The line on JPEG decoding that data sets and loaders both explain themselves with."""

from collections.abc import Iterator

import numpy as np

from imfeed.core.ndarrays import Integers, spread
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.source_reader import Reader

_PROBES = 200


def decoding_rows(reader: Reader, ids: Integers) -> Iterator[tuple[str, str]]:
    """One row, or none where no image is decoded."""
    probes = ids[spread(len(ids), _PROBES)]
    encoded = [(each, own) for each, own, _ in reader.serving.route(probes) if isinstance(each, EncodedSource)]
    counts = [source.fast_count(np.array([sample])) for source, own in encoded for sample in own]
    if None in counts:
        yield "decoding", "by the image libraries, until imfeed's JPEG decoder has been compiled"
    elif counts:
        reduced = ", and at a reduced scale where they shrink enough" * reader.reduced_decoding
        yield (
            "decoding",
            (
                f"{sum(filter(None, counts)) / len(counts):.0%} of {len(counts)} sampled files are baseline JPEGs, "
                f"which are decoded only under the crop{reduced}; any others are decoded whole"
            ),
        )
