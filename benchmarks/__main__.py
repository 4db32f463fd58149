import argparse
import importlib
import os
import pkgutil
import platform
import tempfile
from pathlib import Path

from benchmarks import harness, workloads


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Peers that are not installed are left out."
    )
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--rounds", type=int, default=9, help="turns that each contender gets")
    parser.add_argument(
        "--only", metavar="NAME,...", help="contenders to run, named without their commas, as in 'imfeed*,limit'"
    )
    arguments = parser.parse_args()
    if arguments.only:
        harness.only += [name.strip() for name in arguments.only.split(",")]
    if unknown := set(arguments.workloads) - set(names):
        parser.error(f"there is no workload {unknown.pop()}")
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    for name in arguments.workloads or names:
        workload = importlib.import_module(f"benchmarks.workloads.{name}")
        print(f"\n## {name}: {(workload.__doc__ or '').splitlines()[0]}\n", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            workload.prepare(Path(folder))
            workload.run(Path(folder), arguments.rounds)


main()
