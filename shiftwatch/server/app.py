"""The web server: reports, a JSON API, /metrics and /healthz. It only reads."""

import logging
import signal
import socket
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from shiftwatch.errors import SettingsError, StoreError
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.faults import Fault, faults_in, with_faults
from shiftwatch.nightly.store.history import store_of
from shiftwatch.report.dashboard import render_index
from shiftwatch.results.history import JobStatus
from shiftwatch.server import prometheus
from shiftwatch.server.access import HEALTH_PATH, Gate, check_exposure
from shiftwatch.server.addresses import Prefixes, not_found
from shiftwatch.server.api import Api, current_status, store_failure
from shiftwatch.server.files import JobFiles

log = logging.getLogger(__name__)
GRACE_SECONDS = 5


def serve_http(
    sites: Sequence[Job],
    host: str,
    port: int,
    token: str | None,
    healthy: Callable[[], bool],
    refused: Sequence[Fault] = (),
    listening: Callable[[str], None] = lambda address: None,
) -> None:
    """Blocks until SIGTERM or SIGINT, then returns. `listening` is given the address that a browser can open."""
    check_exposure(host, token)
    app = build_app(sites, token, healthy, refused)
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=GRACE_SECONDS)
    )
    # Once stopped, uvicorn raises the signal again for the handler it found, which by default would kill us.
    before = {number: signal.signal(number, server.handle_exit) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        with _listen(host, port) as listener:
            bound, port = listener.getsockname()[:2]
            name = socket.gethostname() if ip_address(bound).is_unspecified else f"[{host}]" if ":" in host else host
            listening(address := f"http://{name}:{port}")
            log.info("Serving on %s/", address, extra={"event": "listening"})
            server.run([listener])
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def build_app(
    sites: Sequence[Job], token: str | None, healthy: Callable[[], bool], refused: Sequence[Fault] = ()
) -> Starlette:
    """`refused` holds the job files that did not load."""
    jobs = _by_folder(sites)

    def statuses() -> list[JobStatus]:
        files = {str(job.path) for job in sites}
        faults = [
            fault for output in {job.output for job in sites} for fault in faults_in(output) if fault.file in files
        ]
        return with_faults([current_status(job) for job in sites], [*faults, *refused])

    def index(request: Request) -> Response:
        # Drawn now, since the jobs may have different output folders, and one may have become overdue.
        return HTMLResponse(render_index(statuses(), datetime.now(UTC)))

    def metrics(request: Request) -> Response:
        text = prometheus.render(statuses(), datetime.now(UTC))
        return Response(text, media_type=prometheus.CONTENT_TYPE)

    async def health(request: Request) -> Response:  # async, so that it never queues behind slow pages
        return PlainTextResponse("ok\n") if healthy() else PlainTextResponse("The scheduler has stopped.\n", 503)

    addresses = [urlsplit(job.public_url) for job in sites if job.public_url]
    hosts = {address.hostname or "" for address in addresses}
    prefixes = {unquote(address.path).rstrip("/") for address in addresses} - {""}
    app = Starlette(
        routes=[
            Route("/", index),
            Route("/index.html", index),
            Route("/metrics", metrics),
            Route(HEALTH_PATH, health),
            *Api(jobs).routes(),
            *(Mount(f"/{folder}", JobFiles(job.output, folder)) for folder, job in jobs.items()),
        ],
        middleware=[
            Middleware(Prefixes, prefixes=prefixes, folders=jobs),
            Middleware(Gate, token=token, hosts=hosts),
            Middleware(GZipMiddleware, compresslevel=1),
        ],
        exception_handlers={StoreError: store_failure, 404: lambda request, error: not_found(request, jobs)},
    )
    app.router.redirect_slashes = False  # its redirects would leave a proxy's prefix out
    return app


def _by_folder(sites: Sequence[Job]) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for job in sites:
        if (other := jobs.setdefault(store_of(job).folder.name, job)) is not job:
            raise SettingsError(f"{other.path} and {job.path} are both named {job.name!r}. Rename one of them.")
    return jobs


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0].rstrip(".")
        raise SettingsError(f"Cannot listen on {host} port {port}: {cause}. Choose another --host or --port.") from None
