"""The operations of a Touch stage, by number."""

NOTHING, GREY = range(2)
