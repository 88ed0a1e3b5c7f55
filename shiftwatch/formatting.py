"""Numbers as people read them, with no more digits than their interval supports.

A `scale` is "share" (a percentage), "unit" (a score near 0-1) or "loss" (the metric's own units).
"""

import math

from shiftwatch.results.estimate import Estimate

_STANDARD_ERRORS_IN_INTERVAL = 3.92


def show(value: float, scale: str, interval_width: float | None = None) -> str:
    """The last digit shown is the first digit of the standard error.

    >>> show(0.84237, "share", 0.02), show(0.84237, "share", 0.08), show(0.84237, "unit"), show(12345.6, "loss", 900)
    ('84.2%', '84%', '0.842', '12,300')
    >>> show(0.0002, "share"), show(0.9998, "share")
    ('<0.1%', '>99.9%')
    """
    places = _places(value, scale, interval_width)
    if scale != "share":
        return _fixed(value, places)
    step = 10.0**-places
    if 0 < value * 100 < step / 2:
        return f"<{_fixed(step, places)}%"
    if 0 < 100 - value * 100 < step / 2:
        return f">{_fixed(100 - step, places)}%"
    return _fixed(value * 100, places) + "%"


def show_change(value: float, scale: str, interval_width: float | None = None) -> str:
    """The size of a difference, without its sign.

    >>> show_change(-0.0421, "share", 0.02), show_change(0.011, "share", 0.05), show_change(-0.0421, "unit", 0.02)
    ('4.2 points', '1 point', '0.042')
    """
    size = show_signed(value, scale, interval_width).lstrip("+-")
    return size if scale != "share" else f"{size} point{'' if size == '1' else 's'}"


def show_signed(value: float, scale: str, interval_width: float | None = None) -> str:
    """A difference with its sign and no unit; that of a share is in points.

    >>> show_signed(0.0421, "share", 0.02), show_signed(-0.00001, "unit", 0.02)
    ('+4.2', '0.000')
    """
    text = _fixed(value * 100 if scale == "share" else value, _places(value, scale, interval_width))
    return f"+{text}" if value > 0 and text.strip("0.") else text


def width_of(*estimates: Estimate | None) -> float | None:
    """The narrowest interval among estimates that are read together."""
    widths = [each.high - each.low for each in estimates if each and each.low is not None and each.high is not None]
    return min((width for width in widths if width > 0), default=None)


def show_parts(estimate: Estimate, scale: str, width: float | None = None, *, signed: bool = False) -> tuple[str, str]:
    """A value and its interval, or "undefined" and the reason.

    Figures that are read together pass one `width`, and so share their digits unless far less precise.

    >>> show_parts(Estimate(-0.042, -0.051, -0.033), "share", signed=True)
    ('-4.2 points', '-5.1 to -3.3')
    """
    if estimate.value is None:
        return "undefined", estimate.reason or "No reason was recorded."
    own = width_of(estimate) or 0.0
    width = max(width, own / 4) if width else own
    write = show_signed if signed else show
    ends = estimate.low or 0.0, estimate.high or 0.0
    if signed and sum(bool(end) and not write(end, scale, width).strip("0.") for end in ends) == 1:
        width = min(width, own / 10)  # which side of zero an interval ends on is worth a digit
    value = write(estimate.value, scale, width)
    if signed and scale == "share":
        value += " point" if value.lstrip("+-") == "1" else " points"
    if estimate.low is None or estimate.high is None:
        return value, ""
    return value, f"{write(estimate.low, scale, width)} to {write(estimate.high, scale, width)}"


def show_estimate(estimate: Estimate, scale: str, width: float | None = None, *, signed: bool = False) -> str:
    """
    >>> show_estimate(Estimate(0.842, 0.831, 0.853), "share")
    '84.2% (83.1% to 85.3%)'
    """
    value, detail = show_parts(estimate, scale, width, signed=signed)
    return f"{value} ({detail.rstrip('.')})" if detail else value


def show_round(value: float, scale: str, step: float) -> str:
    """A multiple of `step`, as on an axis.

    >>> show_round(0.85, "share", 0.05), show_round(0.6, "unit", 0.1)
    ('85%', '0.6')
    """
    if scale == "share":
        return show_round(value * 100, "unit", step * 100) + "%"
    return _fixed(value, -math.floor(math.log10(step) + 1e-9))


def show_score(value: float, digits: int = 3) -> str:
    """A threshold. Just under 1, the digits that matter come late.

    >>> show_score(0.024390), show_score(0.999871), show_score(0.7123, 2), show_score(712.3, 2)
    ('0.0244', '0.999871', '0.71', '712.3')
    """
    return f"{value:.{digits + int(-math.log10(1 - value)) if 0 < value < 1 else digits + 2}g}"


def show_count(value: float) -> str:
    return f"{value:,.0f}"


def show_psi(value: float) -> str:
    """
    >>> show_psi(0.2671), show_psi(0.0004)
    ('0.27', '<0.01')
    """
    return "<0.01" if value < 0.005 else f"{value:.2f}"


def show_p(value: float) -> str:
    """
    >>> show_p(0.00001), show_p(0.0312), show_p(0.47)
    ('p < 0.001', 'p = 0.031', 'p = 0.47')
    """
    return "p < 0.001" if value < 0.001 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def _places(value: float, scale: str, width: float | None) -> int:
    """Decimal places, of the percentage where the scale is a share."""
    if width and 0 < width < math.inf:
        places = -math.floor(math.log10(width) - math.log10(_STANDARD_ERRORS_IN_INTERVAL))
        if scale == "share":
            return min(max(places - 2, 0), 3)
        return min(max(places, 2), 4) if scale == "unit" else min(max(places, _places_for(value, 1, most=0)), 12)
    return {"share": 1, "unit": 3}.get(scale, max(_places_for(value, 3), 0))


def _places_for(value: float, digits: int, most: int = 12) -> int:
    """The places that give a value this many significant digits."""
    if value == 0 or not math.isfinite(value):
        return 0
    return min(digits - 1 - math.floor(math.log10(abs(value))), most)


def _fixed(value: float, places: int) -> str:
    if not abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{round(value, places):z,.{max(places, 0)}f}"


def counted(count: int, one: str, many: str = "") -> str:
    """
    >>> counted(1, "row"), counted(1200, "batch", "batches")
    ('1 row', '1,200 batches')
    """
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def percent(share: float) -> str:
    """
    >>> [percent(share) for share in (0, 0.0004, 0.012, 0.4, 0.998)]
    ['0%', 'under 0.1%', '1.2%', '40%', '99.8%']
    """
    if 0 < share < 0.001:
        return "under 0.1%"
    return f"{share:.1%}".replace(".0%", "%") if share < 0.095 or share > 0.99 else f"{share:.0%}"


def lower(title: str) -> str:
    """A metric's title inside a sentence.

    >>> lower("Log loss"), lower("ROC AUC"), lower("Brier score")
    ('log loss', 'ROC AUC', 'Brier score')
    """
    return (
        title[0].lower() + title[1:]
        if title[1:2].islower() and not title.startswith(("Brier", "Huber", "Matthews", "Cohen"))
        else title
    )
