"""Behind a proxy the server does not know its own address, so every link and redirect that it gives is relative."""

from collections.abc import Collection, Mapping
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from shiftwatch.nightly.job import Job
from shiftwatch.report.navigation import render_not_found


class Prefixes:
    """Takes the path of a `public_url` off a request, where a proxy leaves it on. A folder gets its slash."""

    def __init__(self, app: ASGIApp, prefixes: Collection[str], folders: Collection[str]) -> None:
        self.app, self.prefixes, self.folders = app, sorted(prefixes, key=len, reverse=True), folders

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http":
            path = self._inner(scope["path"])
            if not path or path[1:] in self.folders:
                app = RedirectResponse(f"./{quote(scope['path'].rpartition('/')[2])}/")
            scope = {**scope, "path": path}
        await app(scope, receive, send)

    def _inner(self, path: str) -> str:
        for prefix in self.prefixes:
            rest = path.removeprefix(prefix)
            # A prefix that is also a job's name is the job, unless a job or the API follows it.
            is_job = prefix[1:] in self.folders and rest[1:].partition("/")[0] not in (*self.folders, "api", "metrics")
            if f"{path}/".startswith(f"{prefix}/") and not is_job:
                return rest
        return path


def not_found(request: Request, jobs: Mapping[str, Job]) -> Response:
    first, *rest = request.scope["path"][1:].split("/")
    if first == "api":
        return JSONResponse({"error": "The API has no such address. /api/jobs lists the jobs."}, 404)
    root = "../" * len(rest) or "./"
    job = [(jobs[first].name, f"{root}{first}/index.html")] if first in jobs else []
    return HTMLResponse(render_not_found(f"{root}index.html", job), 404)
