"""Annotated layouts: the masks, objects, pairs and captions that lie among the images of a folder.

A layout is one module with a function `find(search) -> FoundTargets | None`, and one row in `layout_table.LAYOUTS`.
`contract` says what it is given and what it returns, and `target_options` holds the options of `load` that it may use.
"""
