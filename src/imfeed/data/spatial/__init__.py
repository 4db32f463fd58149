"""The fields that follow the image's geometry: masks, depth maps, second images and objects."""
