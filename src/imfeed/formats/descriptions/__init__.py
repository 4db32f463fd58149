"""Files that describe a folder's images, and so give its splits, labels and columns.

`candidates` finds them, `lists` and `known_layouts` read their rows, `image_index` matches the rows to the images,
`choosing` settles which count, and `described_splits` applies them.
"""
