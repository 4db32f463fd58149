"""The codes of the in-place operations, and the parameters that each one reads for a sample."""

NOTHING, GREY, INVERT, AUTOCONTRAST, EQUALIZE = range(5)

# One parameter: a factor, a fraction of the colour circle, a threshold in the pixels' units, or the bits to keep.
BRIGHTNESS, CONTRAST, SATURATION, SHARPNESS, HUE, SOLARIZE, POSTERIZE = range(5, 12)

# One parameter, n on 0..5: the third colour changes places with colour n // 2, and then the second with colour n % 2.
SHUFFLE_COLOURS = 12

# The weights from the centre outwards, along the height and then along the width, up to the blur's radius.
BLUR = 13

# Only for floats, and on all channels. CLIP keeps 0..1. STANDARDIZE has one parameter, 1 for each channel by itself.
# NOISE has a mean, a deviation and two halves of a seed, and the step's table has 2**16 quantiles.
CLIP, STANDARDIZE, NOISE = range(14, 17)

# Eight parameters: a..f, a height and a width. The pixel at (x, y) shows the point (a x + b y + c, d x + e y + f) of
# the image's top left part of that size. Pixels have their centres at whole numbers.
WARP_NEAREST, WARP_BILINEAR, WARP_BICUBIC = range(17, 20)
