"""The codes of the in-place operations, and the parameters that each one reads for a sample."""

NOTHING, GREY, INVERT, AUTOCONTRAST, EQUALIZE = range(5)

# One parameter: a factor, a fraction of the colour circle, a threshold in the pixels' units, or the bits to keep.
BRIGHTNESS, CONTRAST, SATURATION, SHARPNESS, HUE, SOLARIZE, POSTERIZE = range(5, 12)

# One parameter, n on 0..5: the third colour changes places with colour n // 2, and then the second with colour n % 2.
SHUFFLE_COLOURS = 12

# A parameter for each colour: from the last one down, each changes places with the colour of that number.
PERMUTE_COLOURS = 13

# One parameter, in the pixels' units, which is added to the levels of the darker half.
SOLARIZE_ADD = 14

# The weights from the centre outwards, along the height and then along the width, up to the blur's radius. BLUR
# reflects the image at its edges. BOX_BLUR is Pillow's: it repeats the last pixel, and runs three times.
BLUR, BOX_BLUR = 15, 16

# One parameter, the weight with which the image is added to a sum. MIX_START begins it, MIX_ADD then puts back the
# image that MIX_START saw, and MIX_END makes the sum the image.
MIX_START, MIX_ADD, MIX_END = range(17, 20)

# Only for floats, and on all channels. CLIP keeps 0..1. STANDARDIZE has one parameter, 1 for each channel by itself.
# NOISE has a mean, a deviation and two halves of a seed, and the step's table has 2**16 quantiles.
CLIP, STANDARDIZE, NOISE = range(20, 23)

# Ten parameters: a..f, a height, a width, g and h. The pixel at (x, y) shows the point (a x + b y + c, d x + e y + f) /
# (g x + h y + 1) of the image's top left part of that size. Pixels have their centres at whole numbers. The last two
# are Pillow's, in which the image has a hard edge.
WARP_NEAREST, WARP_BILINEAR, WARP_HARD_BILINEAR, WARP_BICUBIC = range(23, 27)
