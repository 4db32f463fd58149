"""Faults of deep pixels: bands that never change, and a white that does not suit the levels."""

from collections.abc import Iterator

import numpy as np

from imfeed.data.bit_depth import BitDepth
from imfeed.tools.audit.findings import Finding, listed
from imfeed.tools.audit.survey import Survey

_DARKEST, _BRIGHTEST = 0.1, 4  # shares of white. 12 bits in 16 reach 0.06, and clouds three times a reflectance of 1


def band_findings(survey: Survey) -> Iterator[Finding]:
    depths = {name: each._reader.bit_depth or BitDepth("uint8", 255) for name, each in survey.splits.items()}
    for split, (lows, highs) in survey.ranges.items():
        if constant := [f"band {band} is always {lows[band]:g}" for band in np.flatnonzero(lows == highs)]:
            remedy = "Normalize cannot divide by a std of 0, so choose the others with bands=."
            yield Finding("constant_band", split, f"In every image, {listed(constant)}. {remedy}")
        white, reach = depths[split].white, max(-lows.min(), highs.max())
        wants_stored_units = survey.splits[split]._reader.opened.parts[0].white == 1
        if reach and not wants_stored_units and not _DARKEST <= reach / white <= _BRIGHTEST:
            message = (
                f"Its levels run from {lows.min():g} to {highs.max():g}, but white is {white:g}, and colour transforms "
                "and noise go by white. Pass the highest possible level as white=, or white=1 for stored units."
            )
            yield Finding("odd_white", split, message)
    first = next(iter(depths), "")
    for split, depth in depths.items():
        if depth != depths[first]:
            own, theirs = (f"{each.dtype} with white at {each.white:g}" for each in (depth, depths[first]))
            yield Finding("odd_white", split, f"Its pixels are {own}, but those of {first} are {theirs}.")
