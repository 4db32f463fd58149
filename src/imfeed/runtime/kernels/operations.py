"""The operations of an InPlace stage, by number. Each reads the parameters that its sample has in the step."""

NOTHING, GREY, INVERT, AUTOCONTRAST, EQUALIZE = range(5)

# One parameter: a factor, a share of the colour circle, a threshold in the pixels' units, or the bits to keep.
BRIGHTNESS, CONTRAST, SATURATION, SHARPNESS, HUE, SOLARIZE, POSTERIZE = range(5, 12)

# The weights from the centre outwards, along the height and then along the width, as far as the step's reach.
BLUR = 12

# Eight parameters: a..f, a height and a width. The pixel at (x, y) shows the point (a x + b y + c, d x + e y + f) of
# the image's top left part of that size. Pixels have their centres at whole numbers.
WARP_NEAREST, WARP_BILINEAR, WARP_BICUBIC = range(13, 16)
