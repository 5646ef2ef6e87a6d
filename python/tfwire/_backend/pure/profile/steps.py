"""Gives each event a step."""

from __future__ import annotations

from bisect import bisect_right
from operator import itemgetter

from tfwire._backend.profile_seam import Roots
from tfwire._backend.pure.profile.events import UNTIMED
from tfwire._backend.pure.profile.links import Links
from tfwire._schema import profile as role
from tfwire._schema.profile import Extent


def _horizons(links: Links) -> dict[int, int]:
    """For each plane, the start of the first device event whose launch was recorded.

    One with no launch that is earlier still was launched before the profile began.
    """
    found: dict[int, int] = {}
    for at in links.linked:
        launch, start = links.parents[at], links.events.starts[at]
        is_launched = launch is not None and not links.roles[launch] & role.DEVICE
        if is_launched and links.roles[at] & role.DEVICE and start != UNTIMED:
            plane = links.events.plane_of(at)
            found[plane] = min(found.get(plane, start), start)
    return found


def members(links: Links, plan: Roots) -> list[list[int]]:
    """The events of each step, and then those outside them all."""
    events, outside, groups = links.events, plan.count, dict(plan.groups)
    # A step is firm if it is passed on to the spans inside. One that was found by time is not.
    firm = {at: groups.get(id, outside) for id, at in events.ids["group_id"] if groups}
    firm.update(plan.roots)
    steps, own_windows = [outside] * len(events.starts), dict(plan.plane_windows)
    horizons = {} if plan.by_time else _horizons(links)
    for at, parent in links.descend():
        if at not in firm and (parent in firm or (at in links.linked and not plan.by_time)):
            firm[at] = outside if parent is None else steps[parent]
        if at in firm:
            steps[at] = firm[at]
            continue
        plane, start = events.plane_of(at), events.starts[at]
        windows = own_windows.get(plane, plan.windows)
        begun = bisect_right(windows, start, key=itemgetter(0))
        if begun and horizons.get(plane, start) <= start <= windows[begun - 1][1]:
            steps[at] = windows[begun - 1][2]
    found: list[list[int]] = [[] for _ in range(outside + 1)]
    for at, step in enumerate(steps):
        found[step].append(at)
    return found


def extents(links: Links, steps: list[list[int]]) -> tuple[list[Extent], int | None]:
    """What each step's events cover, and the end of the work queued before the first step's."""
    starts, end = links.events.starts, links.events.end

    def covered(events: list[int]) -> tuple[int, int] | None:
        return (min(map(starts.__getitem__, events)), max(map(end, events))) if events else None

    found, work = [], []
    for step in steps:
        timed = [at for at in step if starts[at] != UNTIMED]
        work = [at for at in timed if links.is_work[at]]
        found.append((len(step), covered(timed), covered(work)))
    first = min((extent[2][0] for extent in found[:-1] if extent[2]), default=UNTIMED)
    return found, max((end(at) for at in work if starts[at] < first), default=None)
