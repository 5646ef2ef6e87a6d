"""Gathers the blame for gaps into causes: one for each thing that a user would change."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import takewhile
from math import fsum
from typing import Literal

from tfwire._engine.recording import PYTHON, Frame
from tfwire._schema.rows import Role
from tfwire._structs import NamedTuple
from tfwire.analysis._model.blame import Blame, Stack

# "code" and "loader" have a name. "loop" is the loop's own lines, "eager" is op-by-op work, and
# "sync" is all that would overlap the devices' work but for a wait.
_OfCode = Literal["code", "loader", "loop", "eager", "sync", "between", "wait"]
_OfData = Literal["pipeline", "transfer", "upload"]
Sort = _OfCode | _OfData | Literal["compile", "cpu op", "cpu collective", "launch"]
MANY_CALLS = 10
# Code that is op by op spends this share of its time in launches, and this long between two.
_LAUNCHING, _CALL_NS = 0.1, 300_000
_SORTS: dict[str, Sort] = {
    "compile": "compile",
    "cpu op": "cpu op",
    "cpu collective": "cpu collective",
    "transfer": "transfer",
    "upload": "upload",
    "between": "between",
    "wait": "wait",
    "input": "pipeline",
    "nothing": "loop",
}


def entry(frames: Stack) -> Frame | None:
    """The call with which the user's code was left for good."""
    left = [*takewhile(lambda frame: frame.library, reversed(frames))][::-1]
    telling = (frame for frame in left if frame.name != "next" and not frame.manages_context)
    return next(telling, left[0] if left else None)


def _gets_input(frames: Stack) -> bool:
    """A context manager resumes its generator with `next`, and that gives no input."""
    own = takewhile(lambda frame: not (frame.manages_context and frame.is_aside), frames)
    return any(frame.gets_input and frame.is_aside for frame in own)


class Profile:
    """Some blames, each with its cost."""

    def __init__(self, costs: Mapping[Blame, float]) -> None:
        # The order of a set changes from run to run, and this sum does not depend on it.
        self.costs, self.cost = costs, fsum(costs.values())

    def share(self, test: Callable[[Blame], object]) -> float:
        return fsum(cost for blame, cost in self.costs.items() if test(blame)) / (self.cost or 1)

    def main(self, of: Callable[[Blame], str | None], share: float = 0.5) -> str | None:
        """The text that has the most of the cost, if it has that share."""
        costs = defaultdict[str, list[float]](list)
        for blame, cost in self.costs.items():
            if (text := of(blame)) is not None:
                costs[text].append(cost)
        less, text = min(((-fsum(own), text) for text, own in costs.items()), default=(0, None))
        return text if -less >= share * self.cost else None

    def deepest(
        self, among: Callable[[Stack], Iterable[Frame | None]], share: float = 0.5
    ) -> Frame | None:
        """Of the frames that are picked from each path, the innermost with that share."""
        costs = defaultdict[object, list[float]](list)
        places = defaultdict[object, list[tuple[Blame, Frame]]](list)
        for blame, cost in self.costs.items():
            for key, frame in {each.key: each for each in among(blame.path) if each}.items():
                costs[key].append(cost)
                places[key].append((blame, frame))
        keys = (key for key, own in costs.items() if fsum(own) >= share * self.cost)
        held = ((own.path.index(frame), frame) for key in keys for own, frame in places[key])
        return max(held, key=_order, default=(0, None))[1]

    def own(self, test: Callable[[Frame], object]) -> Frame | None:
        """The user's innermost frame that holds most of the cost. One with a name is preferred."""

        def among(is_named: bool) -> Callable[[Stack], Iterator[Frame]]:
            return lambda frames: (
                each
                for each in frames
                if not each.library and test(each) and not (is_named and each.is_anonymous)
            )

        return self.deepest(among(True)) or self.deepest(among(False))

    def lead(self) -> Frame | None:
        """What names the code: the user's annotation or function, or else a library's."""
        found = self.own(lambda frame: frame.is_aside and not frame.file)
        found = found or self.own(lambda frame: frame.is_aside)
        if not found and self.share(lambda blame: any(map(_is_users, blame.path))) >= 0.5:
            found = self.deepest(lambda frames: [next(filter(_is_users, frames), None)], 0.25)
        return found or self.deepest(lambda frames: [entry(frames)])


def _order(place: tuple[int, Frame]) -> tuple[object, ...]:
    depth, frame = place
    return depth, frame.name, frame.file or "", frame.line, frame.library or "", frame.traits


def _is_users(frame: Frame) -> bool:
    return frame.is_aside and not frame.library


class Cause(NamedTuple):
    """`name` tells it from the others of its sort."""

    sort: Sort
    name: str | None
    profile: Profile


def _root(frames: Stack) -> Stack | None:
    """The path up to the first frame that is no part of the loop. None for the loop's own lines."""
    size = next((at + 1 for at, frame in enumerate(frames) if frame.is_aside), None)
    return frames[:size] if size or (frames and frames[-1].library) else None


def _name(lead: Frame | None) -> str | None:
    if not lead or lead.library not in (None, PYTHON):
        return lead and lead.library
    return f"{lead.name} {lead.file or ''}"


def causes(costs: Mapping[Blame, float], calls: float) -> list[Cause]:
    """The costliest first. `calls` is how many compiled functions a step calls."""
    groups = defaultdict[tuple[Sort, str | None], dict[Blame, float]](dict)
    branches = defaultdict[tuple[object, ...], dict[Blame, float]](dict)
    is_eager = calls >= MANY_CALLS
    for blame, cost in costs.items():
        root = _root(blame.path)
        if any(frame.stops_the_profiler for frame in blame.stack):
            continue
        if blame.why in _SORTS:
            groups[_SORTS[blame.why], blame.name if blame.why == "cpu op" else None][blame] = cost
        elif root and (blame.why == "code" or root[-1].is_aside):
            branches[tuple(frame.key for frame in root)][blame] = cost
        elif blame.why == "launch":
            groups["eager" if is_eager else "launch", None][blame] = cost
        else:
            groups["between" if blame.is_after and not blame.path else "loop", None][blame] = cost

    launching = {frame.library for own in costs if own.why == "launch" for frame in own.path}
    for branch in map(Profile, branches.values()):
        lead = branch.lead()
        key: tuple[Sort, str | None] = "code", _name(lead)
        if branch.share(lambda own: _gets_input(own.path)) >= 0.5:
            key = "loader", key[1]
        elif is_eager and (
            branch.share(lambda blame: blame.why == "launch") >= _LAUNCHING
            or (lead and (lead.library in launching - {None, PYTHON} or lead.role == Role.RUNTIME))
        ):
            key = "eager", None
        groups[key].update(branch.costs)
    unnamed: list[tuple[Sort, None]] = [("loop", None), ("between", None)]
    if is_eager and fsum(c for key in unnamed for c in groups[key].values()) < calls * _CALL_NS:
        for key in unnamed:
            groups["eager", None].update(groups.pop(key))
    found = [Cause(*key, Profile(own)) for key, own in groups.items() if own]
    return sorted(found, key=lambda cause: (-cause.profile.cost, cause.sort, cause.name or ""))
