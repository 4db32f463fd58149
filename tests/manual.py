"""The manual's pages and their fenced blocks."""

import re
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
PAGES = {"README": PROJECT / "README.md"} | {
    path.relative_to(PROJECT / "docs").with_suffix("").as_posix(): path for path in sorted(PROJECT.glob("docs/**/*.md"))
}
GUIDES = [name for name in PAGES if name.startswith("guides/")]
_FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def prose_of(page):
    return _FENCE.sub("", text_of(page))


def blocks_of(page):
    """Pairs of a language and code."""
    assert "```" not in prose_of(page), f"{page} has a block that is not understood"
    return [(language, code) for _, language, code in _FENCE.findall(text_of(page))]


def run_example(page, mark, **names):
    """Run the one block that holds `mark`, with these names at hand, and return the names that result."""
    (code,) = (code for _, code in blocks_of(page) if mark in code)
    exec(code, names)
    return names
