"""Count the tuned numbers in folders of source: ``python -m benchmarks.constants [FOLDER ...]``.

A constant is a name in capitals that a module gives to a number or to numbers. A literal is any other number in the
code but 0, 1, 2, 0.5 and guards against rounding, so that a constant which is merely written out still counts.
"""

import ast
import sys
from pathlib import Path

from benchmarks.common import show

FOLDERS = [Path(__file__).parents[1] / "src" / "credtime" / name for name in ("prepare", "numerics", "genes")]


def _numbers(node: ast.AST) -> list[float]:
    return [x.value for x in ast.walk(node) if isinstance(x, ast.Constant) and type(x.value) in (int, float)]


def count(path: Path) -> tuple[list[str], int]:
    """The constants of a file, and how many literals it has."""
    constants, n_literals = [], 0
    for statement in ast.parse(path.read_text()).body:
        if isinstance(statement, ast.Assign) and _numbers(statement.value):
            names = [x.id for x in ast.walk(statement.targets[0]) if isinstance(x, ast.Name)]
            constants += [name for name in names if name.isupper()]
        else:
            n_literals += sum(x not in (0, 1, 2, 0.5) and x > 1e-6 for x in _numbers(statement))
    return constants, n_literals


if __name__ == "__main__":
    rows = []
    for folder in map(Path, sys.argv[1:] or FOLDERS):
        files = sorted(folder.rglob("*.py"))
        constants, literals = zip(*map(count, files), strict=True)
        lines = sum(len(path.read_text().splitlines()) for path in files)
        rows.append([folder.name, len(files), lines, sum(map(len, constants)), sum(literals)])
    rows.append(["all", *map(sum, list(zip(*rows, strict=True))[1:])])
    columns = "folder", "files", "lines", "constants", "literals"
    show("Numbers in the source", [dict(zip(columns, row, strict=True)) for row in rows])
