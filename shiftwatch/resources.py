"""Finds `sql/` and `jobs/`: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path
from typing import Literal


def resource(folder: Literal["sql", "jobs"], name: str) -> Path:
    package = Path(__file__).parent
    root = package if (package / folder).is_dir() else package.parent
    return root / folder / name
