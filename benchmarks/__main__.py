"""The command line."""

import argparse
import importlib
import pkgutil

from benchmarks import report, rows
from benchmarks.compare import Table


def main():
    known = [module.name for module in pkgutil.iter_modules(rows.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="use fewer repeats")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no benchmark {unknown[0]!r}; choose from {', '.join(known)}")
    print(report.heading(), flush=True)
    tables = []
    for name in arguments.names or known:
        for row in importlib.import_module(f"{rows.__name__}.{name}").rows(arguments.quick):
            if isinstance(row, Table):
                tables.append(row)
            else:
                print(report.line(row), flush=True)
    for table in tables:
        print(report.table(*table))


if __name__ == "__main__":
    main()
