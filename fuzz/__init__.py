"""Fuzzes imfeed's own parsers. Run `python -m fuzz --help` in a checkout."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # whose writers of made-up files give the seeds
