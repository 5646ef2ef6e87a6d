"""Numbers in human units, and users' text made safe for a terminal."""

from __future__ import annotations

_TIME_UNITS = ((3600e9, "h"), (1e9, "s"), (1e6, "ms"), (1e3, "us"))
_SIZE_UNITS = ((1 << 40, "TiB"), (1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"))
KIND_TITLES = {
    "op": "ops",
    "dispatch": "GPU dispatch",
    "kernel": "GPU kernels",
    "copy": "GPU copies",
    "transfer": "transfers",
    "host": "host activity",
    "other": "other",
}


def _scaled(value: float | None, units: tuple[tuple[float, str], ...], smallest: str) -> str:
    if value is None:
        return "-"
    for factor, unit in units:
        if (scaled := abs(value) / factor) >= 1:
            return f"{value / factor:.{2 if scaled < 10 else 1 if scaled < 100 else 0}f} {unit}"
    return f"{value:.0f} {smallest}"


def duration(nanoseconds: float | None) -> str:
    """Three significant digits."""
    return _scaled(nanoseconds, _TIME_UNITS, "ns")


def size(count: float | None) -> str:
    """Three significant digits, in units of 1024."""
    return _scaled(count, _SIZE_UNITS, "B")


def percent(share: float | None) -> str:
    """A share of 1."""
    return "-" if share is None else f"{share:.1%}"


def time_by_kind(time_ns: dict[str, int], dispatch_ns: int) -> list[tuple[str, int]]:
    """The title and time of each kind, with GPU dispatch apart from the other ops.

    The host's spans lie within one another and wait for the work, so their sum means nothing.
    """
    times = {**time_ns, "dispatch": dispatch_ns, "op": time_ns.get("op", 0) - dispatch_ns}
    times.pop("host", None)
    return [(title, times[kind]) for kind, title in KIND_TITLES.items() if times.get(kind)]


def plural(count: int, noun: str) -> str:
    """A count of a noun whose plural ends in s."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def inert(text: str) -> str:
    """Text in which control characters, escapes and changes of direction are spelled out."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() else char.encode("unicode_escape").decode() for char in text
    )


def scaled(number: float | None, unit: str = "") -> str:
    """With a decimal prefix, such as 1.31 TFLOP."""
    if number is None:
        return "-"
    prefix = next((at for at in range(6) if abs(number) < 999.5 * 1000**at), 6)
    return f"{number / 1000**prefix:.3g} {' kMGTPE'[prefix].strip()}{unit}".rstrip()
