"""The scripts of a page: Plotly and DataTables from their Python packages, and our own modules."""

import base64
from importlib.util import find_spec
from pathlib import Path
from typing import Any

_STYLES = ("page", "explorer", "tables", "print")  # later ones overrule earlier


def scripts() -> dict[str, Any]:
    """An import map of data addresses lets modules import one another inside one file, with no bundler."""
    modules = {f"report/{path.stem}": path for path in sorted(Path(__file__).with_name("script").glob("*.js"))}
    modules["datatables"] = _file_of("itables", "html/dt_bundle.js")
    imports = {
        name: "data:text/javascript;base64," + base64.b64encode(path.read_bytes()).decode()
        for name, path in modules.items()
    }
    return {
        "import_map": {"imports": imports},
        "plotly": _file_of("plotly", "package_data/plotly.min.js").read_text("utf-8"),
        "style": "".join((Path(__file__).with_name("style") / f"{name}.css").read_text("utf-8") for name in _STYLES),
        "table_style": _file_of("itables", "html/dt_bundle.css").read_text("utf-8"),
    }


def _file_of(package: str, name: str) -> Path:
    """Found without importing the package, which would take longer than writing the page."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The report needs {package}. Install it with: pip install {package}", name=package)
    return Path(spec.origin).parent / name
