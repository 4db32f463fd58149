"""Masks, depth maps and second images that lie beside their images.

Two files are a pair if their paths differ only in words that say what each is for, as `images/7.jpg` and `masks/7.png`
do. `role_words` knows those words, `file_series` groups the files by them, and `links` says which groups belong
together. `paired_tree` takes the partners out of the tree, and `pair_fields` gives them to each split as fields.
"""
