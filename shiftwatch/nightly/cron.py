"""Schedules, read as crontab reads them."""

from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from shiftwatch.errors import SettingsError
from shiftwatch.zones import zone_named

NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def check_schedule(schedule: str) -> None:
    try:
        if len(NICKNAMES.get(schedule, schedule).split()) != 5:  # cronsim would take a first field of six for seconds
            raise CronSimError("crontab has five fields")
        next(times_after(schedule, zone_named("UTC"), datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        cause = str(error).lower() or "it never comes"
        fix = "Give minute, hour, day, month and weekday, as in '30 2 * * *'."
        raise SettingsError(f"The schedule {schedule!r} cannot be read: {cause}. {fix}") from None


def times_after(schedule: str, zone: ZoneInfo, moment: datetime) -> Iterator[datetime]:
    """The scheduled times after `moment`, in UTC."""
    # Seen from autumn's repeated hour, cronsim offers the first pass through it, which is over.
    return (time for time in _times(schedule, zone, moment, reverse=False) if time > moment)


def last_time(schedule: str, zone: ZoneInfo, moment: datetime) -> datetime:
    """The latest scheduled time that is not after `moment`, in UTC."""
    return next(_times(schedule, zone, moment.replace(microsecond=1), reverse=True))


def _times(schedule: str, zone: ZoneInfo, moment: datetime, *, reverse: bool) -> Iterator[datetime]:
    times = CronSim(NICKNAMES.get(schedule, schedule), moment.astimezone(zone), reverse=reverse)
    return (time.astimezone(UTC) for time in times)
