"""The command. It ends with status 1 if any input gave neither data nor a documented error."""

import argparse
import importlib.util
import sys
import tempfile
from pathlib import Path

TARGETS = {
    "arrays": ("idx", "cifar", "numpy", "pickle", "hdf5"),
    "records": ("tfrecord", "protobuf", "tfds_features", "packed"),
    "files": ("jpeg", "zip", "tar", "csv"),
    "deep_images": ("tiff", "deep_png"),
    "layouts": ("stl10", "emnist", "celeba", "card"),
    "coco_files": ("coco",),
    "label_files": ("voc", "yolo"),
    "masks": ("masks",),
    "scenes": ("scene",),
    "descriptions": ("descriptions", "known_layouts", "matlab", "pairs"),
    "cells": ("cells", "members"),
    "streams": ("manifest", "counts"),
    "settings": ("config", "state", "policy"),
    "caches": ("cache", "jpeg_index"),
}
MODULES = {name: module for module, names in TARGETS.items() for name in names}
# They parse nothing, tracing is slow, and Numba cannot compile a traced kernel.
NOT_TRACED = ("runtime/kernels", "engine", "transforms", "tools/audit", "tools/packing", "formats/catalog", "io/remote")


def trace_imports():
    import atheris

    package = Path(importlib.util.find_spec("imfeed").origin).parent
    files = [file for part in NOT_TRACED for file in (package / part).rglob("*.py") if file.stem != "timm_configs"]
    modules = [".".join(file.relative_to(package.parent).with_suffix("").parts) for file in files]
    atheris.instrument_imports(include=["imfeed"], exclude=modules).__enter__()


def main():
    parser = argparse.ArgumentParser("python -m fuzz", description="Feed damaged files to imfeed's parsers.")
    parser.add_argument("target", choices=[*MODULES, "all"], nargs="+")
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--seconds", type=int, help="fuzz each target with atheris, for this much processor time")
    way.add_argument("--runs", type=int, help="try this many seeded mutations of each target, without atheris")
    way.add_argument("--replay", type=Path, help="run a saved input again")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, help="the folder for failing inputs; a temporary one by default")
    parser.add_argument("--scratch", type=Path, help="where inputs are written; /dev/shm is quickest")
    options = parser.parse_args()
    if options.seconds:
        trace_imports()

    from fuzz import engines, guards
    from fuzz.trials import Trials

    out = options.out or Path(tempfile.mkdtemp(prefix="imfeed-fuzz-"))
    out.mkdir(parents=True, exist_ok=True)
    print(f"Failing inputs go to {out}. After a crash, its file `last` holds the cause.", flush=True)
    failed = False
    with guards.confined(options.scratch) as scratch:
        for name in MODULES if "all" in options.target else options.target:
            (scratch / name).mkdir()
            cases = getattr(importlib.import_module(f"fuzz.targets.{MODULES[name]}"), f"{name}_cases")(scratch / name)
            try:
                trials = Trials(name, list(cases), scratch / name, out)
                seeds = trials.checked_seeds()
            except ModuleNotFoundError as error:
                print(f"{name}: skipped without {error.name}", flush=True)
                continue
            if options.seconds:
                failed |= engines.guided(trials, seeds, options.seconds, options.seed, scratch)
                continue
            if options.replay:
                trials.run(options.replay.read_bytes())
            else:
                engines.blind(trials, seeds, options.runs, options.seed)
            failed |= trials.report()
    return failed


if __name__ == "__main__":
    sys.exit(main())
