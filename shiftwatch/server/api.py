"""The JSON API over history."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import asdict, replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from shiftwatch.errors import StoreError, suggest
from shiftwatch.nightly.job import Job
from shiftwatch.nightly.store.history import alerts_of, job_status, latest_audit, store_of
from shiftwatch.nightly.store.pages import StoredStatus
from shiftwatch.results.history import JobStatus
from shiftwatch.server.prometheus import is_overdue


def current_status(job: Job) -> JobStatus:
    """As quick for a long history as for a short one. An unreadable job shows as failed, and hides no other."""
    store, alerts = store_of(job), alerts_of(job)
    try:
        if stored := store.recall("status", StoredStatus):
            return replace(
                stored.status,
                file=str(job.path),
                firing=alerts.firing(),
                undelivered=alerts.undelivered(),
                acknowledged=alerts.acknowledged(),
                shown_by=alerts.shown_by(),
            )
        return job_status(job)
    except StoreError as error:
        return JobStatus(
            job.name,
            store.folder.name,
            job.schedule,
            job.timezone,
            None,
            None,
            None,
            str(error),
            (),
            0,
            file=str(job.path),
        )


def store_failure(request: Request, error: Exception) -> Response:
    return _json({"error": str(error)}, 500)


class Api:
    def __init__(self, by_folder: Mapping[str, Job]) -> None:
        self.jobs = by_folder

    def routes(self) -> list[Route]:
        views = {"": _status, "/batches": _batches, "/batches/{batch:path}": _audit, "/alerts": _alerts}
        return [
            Route("/api/jobs", lambda request: _json([_described(job) for job in self.jobs.values()])),
            *(Route(f"/api/jobs/{{job}}{path}", self._for_job(view)) for path, view in views.items()),
        ]

    def _for_job(self, view: Callable[[Job, Request], Response]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            name = request.path_params["job"]
            job = self.jobs.get(name) or next((job for job in self.jobs.values() if job.name == name), None)
            if job is None:
                return _json({"error": f"No job is named {name!r}. {suggest(name, self.jobs)}"}, 404)
            return view(job, request)

        return endpoint


def _described(job: Job) -> dict[str, Any]:
    status = current_status(job)
    return asdict(status) | {"overdue": is_overdue(status, datetime.now(UTC))}


def _status(job: Job, request: Request) -> Response:
    return _json(_described(job))


def _batches(job: Job, request: Request) -> Response:
    last = request.query_params.get("last")
    if last is not None and not (last.isdecimal() and len(last) < 10 and int(last) > 0):
        return _json({"error": "'last' is not a count. Give a whole number, such as last=30."}, 400)
    return _json([entry.summary for entry in store_of(job).entries(int(last or 0))])


def _audit(job: Job, request: Request) -> Response:
    batch = request.path_params["batch"]
    if audit := latest_audit(job, batch):
        return _json(audit)
    return _json({"error": f"The batch {batch!r} has no audit. The job's /batches lists those that do."}, 404)


def _alerts(job: Job, request: Request) -> Response:
    alerts = alerts_of(job)
    return _json({name: getattr(alerts, name)() for name in ("firing", "acknowledged", "undelivered", "events")})


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
