"""The command. It ends with status 1 if any input gave neither data nor a documented error."""

import argparse
import importlib.util
import sys
import tempfile
from pathlib import Path

TARGETS = {
    "arrays": ("idx", "cifar", "numpy", "pickle", "hdf5"),
    "records": ("tfrecord", "protobuf"),
    "files": ("jpeg", "zip", "tar", "csv"),
    "deep_images": ("tiff", "deep_png"),
    "layouts": ("stl10", "emnist", "celeba", "card"),
    "coco_files": ("coco",),
    "label_files": ("voc", "yolo"),
    "masks": ("masks",),
    "scenes": ("scene",),
    "settings": ("config", "state"),
    "caches": ("cache",),
}
MODULES = {name: module for module, names in TARGETS.items() for name in names}
# They parse nothing, tracing is slow, and Numba cannot compile a traced kernel.
NOT_TRACED = ("runtime/kernels", "engine", "transforms", "tools/audit", "tools/packing", "formats/catalog", "io/remote")


def trace_imports():
    import atheris

    package = Path(importlib.util.find_spec("imfeed").origin).parent
    files = [file for part in NOT_TRACED for file in (package / part).rglob("*.py")]
    modules = [".".join(file.relative_to(package.parent).with_suffix("").parts) for file in files]
    atheris.instrument_imports(include=["imfeed"], exclude=modules).__enter__()


def main():
    parser = argparse.ArgumentParser("python -m fuzz", description="Feed damaged files to imfeed's parsers.")
    parser.add_argument("target", choices=[*MODULES, "all"])
    way = parser.add_mutually_exclusive_group(required=True)
    way.add_argument("--seconds", type=int, help="fuzz one target with atheris")
    way.add_argument("--runs", type=int, help="try this many seeded mutations of each target, without atheris")
    way.add_argument("--replay", type=Path, help="run a saved input again")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, help="the folder for failing inputs; a temporary one by default")
    parser.add_argument("--scratch", type=Path, help="where inputs are written; /dev/shm is quickest")
    options = parser.parse_args()
    if options.target == "all" and options.runs is None:
        parser.error("all needs --runs")
    if options.seconds:
        trace_imports()

    from fuzz import engines, guards
    from fuzz.trials import Trials

    out = options.out or Path(tempfile.mkdtemp(prefix="imfeed-fuzz-"))
    out.mkdir(parents=True, exist_ok=True)
    print(f"Failing inputs go to {out}. After a crash, its file `last` holds the cause.", flush=True)
    failed = False
    with guards.confined(options.scratch) as scratch:
        for name in MODULES if options.target == "all" else [options.target]:
            (scratch / name).mkdir()
            cases = getattr(importlib.import_module(f"fuzz.targets.{MODULES[name]}"), f"{name}_cases")(scratch / name)
            trials = Trials(name, list(cases), scratch / name, out)
            if options.seconds:
                engines.guided(trials, options.seconds, options.seed, scratch)
            elif options.replay:
                trials.run(options.replay.read_bytes())
            else:
                engines.blind(trials, options.runs, options.seed)
            failed |= trials.report()
    return failed


if __name__ == "__main__":
    sys.exit(main())
