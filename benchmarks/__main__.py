"""Run a suite of benchmarks, print its table and write its JSON."""

from __future__ import annotations

import argparse
import ast
import importlib
import sys
import traceback
from pathlib import Path

from .harness import Report


def find_suites() -> dict[str, list[str]]:
    """The modules of each suite, found without importing them. A module's name is a suite too."""
    suites: dict[str, list[str]] = {}
    modules = {}
    for path in sorted(Path(__file__).parent.glob("*.py")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "SUITES":
                modules[path.stem] = [path.stem]
                for suite in ast.literal_eval(node.value):
                    suites.setdefault(suite, []).append(path.stem)
    return modules | suites


def main() -> int:
    suites = find_suites()
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suite", choices=sorted(suites), help="a suite, or one module")
    parser.add_argument("--only", metavar="MODULE", action="append", help="run just these of its modules")
    parser.add_argument("--json", type=Path, help="default: build/benchmarks/SUITE.json")
    parser.add_argument("--scratch", type=Path, help="the folder for large files")
    parser.add_argument("--quick", action="store_true", help="small inputs, to see that all works")
    parser.add_argument("--gib", type=float, help="the size of the input of files_zarr and files_rate")
    arguments = parser.parse_args()

    report = Report(arguments.suite, arguments.scratch, arguments.quick, arguments.gib)
    path = arguments.json or Path("build", "benchmarks", f"{arguments.suite}.json")
    for name in arguments.only or suites[arguments.suite]:
        try:
            importlib.import_module(f"{__package__}.{name}").run(report)
        except Exception as error:
            traceback.print_exc()
            report.failures.append(f"{name}: {error}")
        report.write(path)

    print(report.table())
    if absent := [name for name, version in report.peers.items() if version is None]:
        print(f"Peers absent: {', '.join(absent)}")
    for failure in report.failures:
        print(f"Failed: {failure}")
    print(f"Wrote {path}")
    return bool(report.failures)


if __name__ == "__main__":
    sys.exit(main())
