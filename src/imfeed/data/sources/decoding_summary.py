"""The line on JPEG decoding that data sets and loaders both explain themselves with."""

from collections.abc import Iterator

import numpy as np

from imfeed.core.ndarrays import Integers, spread
from imfeed.data.sources.blob_decoding import WORTH_COMPILING
from imfeed.data.sources.encoded import EncodedSource
from imfeed.data.sources.source_reader import Reader

_PROBES = 200


def decoding_rows(reader: Reader, ids: Integers, *, needs_whole: bool = False) -> Iterator[tuple[str, str]]:
    """One row, or none where no image is decoded."""
    probes = ids[spread(len(ids), _PROBES)]
    encoded = [(each, own) for each, own, _ in reader.serving.route(probes) if isinstance(each, EncodedSource)]
    counts = [source.fast_count(np.array([sample])) for source, own in encoded for sample in own]
    if None in counts:
        yield (
            "decoding",
            (
                "by the image libraries, until imfeed's JPEG decoder has been compiled, "
                f"which the first data set of {WORTH_COMPILING} images or more sets off"
            ),
        )
    elif counts:
        how = "only under the crop" + ", and at a reduced scale where they shrink enough" * reader.reduced_decoding
        how = "by imfeed, but whole and at full scale, because of your own function" if needs_whole else how
        yield (
            "decoding",
            (
                f"{sum(filter(None, counts)) / len(counts):.0%} of {len(counts)} sampled files are baseline JPEGs, "
                f"which are decoded {how}; any others are decoded whole"
            ),
        )
