import argparse
import importlib
import json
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
    parser.add_argument("--rounds", type=int, default=5, help="turns that each contender gets")
    parser.add_argument(
        "--only", metavar="NAME,...", help="contenders to run, named without their commas, as in 'imfeed*,limit'"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the figures, beside other workloads' in FILE")
    arguments = parser.parse_args()
    if arguments.only:
        harness.only += [name.strip() for name in arguments.only.split(",")]
    if unknown := set(arguments.workloads) - set(names):
        parser.error(f"there is no workload {unknown.pop()}")
    saved = json.loads(arguments.json.read_text()) if arguments.json and arguments.json.exists() else {}
    machine = f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}"
    print(machine)
    for name in arguments.workloads or names:
        workload = importlib.import_module(f"benchmarks.workloads.{name}")
        print(f"\n## {name}: {(workload.__doc__ or '').splitlines()[0]}\n", flush=True)
        harness.report.clear()
        with tempfile.TemporaryDirectory() as folder:
            workload.prepare(Path(folder))
            workload.run(Path(folder), arguments.rounds)
        if arguments.json:
            saved[name] = {"machine": machine, **harness.report}
            arguments.json.write_text(json.dumps(saved, indent=1))


main()
