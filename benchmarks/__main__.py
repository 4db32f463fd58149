import argparse
import importlib
import json
import os
import pkgutil
import platform
import tempfile
from pathlib import Path

from benchmarks import against, harness, release, workloads


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(workloads.__path__)]
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Peers that are not installed are left out."
    )
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--rounds", type=int, help="turns that each contender gets; by default 5 at most")
    parser.add_argument(
        "--against", metavar="PATH_OR_REVISION", help="compare imfeed with another copy of it, and run no peers"
    )
    parser.add_argument(
        "--release", metavar="PATH_OR_REVISION", default=release.source, help="the copy that runs as 'release'"
    )
    parser.add_argument(
        "--only", metavar="NAME,...", help="contenders to run, named without their commas, as in 'imfeed*,limit'"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results, beside other workloads' in FILE")
    arguments = parser.parse_args()
    release.source = arguments.release
    if arguments.only:
        harness.only += [name.strip() for name in arguments.only.split(",")]
    if unknown := set(arguments.workloads) - set(names):
        parser.error(f"there is no workload {unknown.pop()}")
    if arguments.rounds is not None and arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        comparison = None
        if arguments.against:
            try:
                other = against.find_package(arguments.against, Path(folder))
            except ValueError as error:
                parser.error(str(error))
            comparison = against.Comparison(other, Path(folder), arguments.rounds)
        else:
            harness.in_a_process(harness.compile_background_kernels, Path(folder))
        run(arguments.workloads or names, arguments, comparison)


def run(names: list[str], arguments: argparse.Namespace, comparison: against.Comparison | None) -> None:
    saved = json.loads(arguments.json.read_text()) if arguments.json and arguments.json.exists() else {}
    machine = f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}"
    print(machine)
    for name in names:
        workload = importlib.import_module(f"benchmarks.workloads.{name}")
        print(f"\n## {name}: {(workload.__doc__ or '').splitlines()[0]}\n", flush=True)
        if comparison and not hasattr(workload, "against"):
            print("Left out, since it has no rows that compare two copies.")
            continue
        harness.report.clear()
        with tempfile.TemporaryDirectory() as folder:
            workload.prepare(Path(folder))
            if comparison:
                workload.against(Path(folder), comparison)
                comparison.print_rows()
            else:
                workload.run(Path(folder), arguments.rounds or 5)
        if arguments.json:
            saved[name] = {"machine": machine, **harness.report}
            arguments.json.write_text(json.dumps(saved, indent=1))


main()
