import pytest

from imfeed.io import braces


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("s-{0098..0100}.tar", ["s-0098.tar", "s-0099.tar", "s-0100.tar"]),
        ("s-{9..11}", ["s-9", "s-10", "s-11"]),
        ("https://host/{b,a}/{0..1}?x=1", [f"https://host/{a}/{b}?x=1" for a in "ba" for b in "01"]),
        (r"C:\data\{0..1}.tar", [r"C:\data\0.tar", r"C:\data\1.tar"]),
        *((text, [text]) for text in ("plain", "a{b}c", "a{b", "a}b{", "{}", r"a\{b}")),
    ],
)
def test_expansion(pattern, names):
    assert braces.expand(pattern) == names


def test_a_slip_in_a_range_is_refused(monkeypatch):
    monkeypatch.setattr(braces, "_MOST_NAMES", 100)
    with pytest.raises(ValueError, match="more than 100 files"):
        braces.expand("s-{0..99999999999}.tar")
