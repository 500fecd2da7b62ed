import ast
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import credtime
from credtime.models.registry import MODELS

DOWNWARDS = """__main__ cli report pl tl io datasets simulate pipeline store inputs timing models genes atlas engine
prepare fit labels symbols numerics runtime arguments errors arrays __init__ __version__""".split()  # noqa: SIM905


def test_imports_run_one_way():
    root, upwards = Path(credtime.__file__).parent, []
    for path in root.rglob("*.py"):
        layer = path.relative_to(root).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))) if layer != "__init__" else ():
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("credtime"):
                targets = node.module.split(".")[1:2] or [alias.name for alias in node.names]
                upwards += [(path.name, t) for t in targets if DOWNWARDS.index(t) < DOWNWARDS.index(layer)]
    assert upwards == []


def test_nothing_outside_tl_imports_its_private_files():
    root, found = Path(credtime.__file__).parent, []
    for path in set(root.rglob("*.py")) - set(root.glob("tl/*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
                found += [(path.name, name) for name in names if "credtime.tl._" in name]
    assert found == []


def test_import_and_help_load_nothing_slow():
    code = "import sys, credtime, credtime.cli; print(sorted({'numpy', 'numba', 'anndata'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


def test_what_is_imported_is_declared():
    root = Path(credtime.__file__).parent
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    lines = [*project["dependencies"], *project["optional-dependencies"]["cluster"]]
    declared, imported = {canonicalize_name(Requirement(line).name) for line in lines}, set()
    for path in root.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.split(".")[0])
    packages = packages_distributions()
    foreign = imported - sys.stdlib_module_names - {"credtime"}
    assert [name for name in foreign if not declared & set(map(canonicalize_name, packages[name]))] == []


def test_models_reach_the_commands_plots_and_report_through_the_registry():
    root, found = Path(credtime.__file__).parent, []
    for path in (path for layer in ("cli", "pl", "report") for path in (root / layer).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            # "trajectory" is also the default model, and a column of a gene table.
            if isinstance(node, ast.Constant) and node.value in set(MODELS) - {"trajectory"}:
                found.append((path.name, node.value))
    assert found == []
