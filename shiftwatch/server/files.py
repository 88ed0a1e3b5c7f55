"""The public files of one job's folder."""

import os
from pathlib import Path

from starlette.staticfiles import StaticFiles

PUBLIC_NAMES = (
    "index.html",
    "compare.html",
    "older-*.html",
    "audits/*/links.js",
    "audits/*/evidently-*.html",
    "audits/*/*/report.html",
    "audits/*/*/audit.json",
)


class JobFiles(StaticFiles):
    """Only the pages that a job writes, which hold no rows. Whatever else is put in its folder stays private."""

    def __init__(self, output: Path, folder: str) -> None:
        super().__init__(directory=output / folder, html=True, check_dir=False)
        self.output, self.folder = output, folder
        self.config_checked = True  # the folder may not exist before the first run

    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        found, status = super().lookup_path(path)  # with every link followed
        return (found, status) if status and self._is_public(Path(found)) else ("", None)

    def _is_public(self, file: Path) -> bool:
        root = self.output.resolve() / self.folder
        if not file.is_relative_to(root):
            return False
        inner = file.relative_to(root)
        if any(part.startswith(".") for part in inner.parts):
            return False
        return file == root or any(Path("/", inner).match(f"/{pattern}") for pattern in PUBLIC_NAMES)
