"""Brace patterns, as lists of shards are written."""

_MOST_NAMES = 1_000_000


def expand(pattern: str) -> list[str]:
    """The names that a shell would make of the pattern, in its order. Text that is no pattern gives itself.

    >>> expand("{train,val}-{08..10}.tar")
    ['train-08.tar', 'train-09.tar', 'train-10.tar', 'val-08.tar', 'val-09.tar', 'val-10.tar']
    """
    if "{" not in pattern:
        return [pattern]
    import bracex

    try:
        # A backslash separates folders on Windows, so it escapes nothing.
        return list(bracex.expand(pattern.replace("\\", "\\\\"), limit=_MOST_NAMES))
    except bracex.ExpansionLimitException:
        raise ValueError(f"{pattern} stands for more than {_MOST_NAMES:,} files. Check its ranges.") from None
