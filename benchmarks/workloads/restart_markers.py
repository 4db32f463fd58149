"""The photos workload on 4:2:0 files with a restart marker after each row of blocks, as cameras write them."""

from pathlib import Path

from benchmarks.against import Comparison
from benchmarks.harness import CORES, temporary_home
from benchmarks.workloads import photos
from benchmarks.workloads.photos import files


def prepare(folder: Path) -> None:
    options = {"quality": 92, "subsampling": "4:2:0", "restart_marker_rows": 1}
    files.prepare(folder, content=lambda path: files.encoded(files.opened(path), "JPEG", **options))


@temporary_home()
def run(folder: Path, rounds: int) -> None:
    if files.is_prepared(folder):
        photos.race_to_targets(folder, rounds, [])


def against(folder: Path, comparison: Comparison) -> None:
    if files.is_prepared(folder):
        for contender in photos.OURS:
            comparison.rate(contender, folder, seconds=1.2, drain=2 * CORES)
