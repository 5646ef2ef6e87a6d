"""Gives each moment in which no device worked to the span that best explains it."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from tfwire._formats import naming
from tfwire.analysis._arrays import Array, ById, Columns, np, run_starts, take
from tfwire.analysis._findings import roles as r
from tfwire.analysis._findings.intervals import Cover, first_over

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

# Of the spans over one moment, that of the first tier is blamed, and then the shortest.
_TIERS = (
    (r.COMPILE,),
    (r.INPUT,),
    (r.CPU_OP,),
    (r.CPU_COLLECTIVE,),
    (r.LAUNCH, r.CALL, r.WAIT),
    # A wait that no span shows.
    (r.NOTHING,),
    (r.ANNOTATION,),
    (r.AWAITED,),
    (r.PYTHON,),
    (r.RUNTIME,),
    (r.MARKER,),
    (r.TRANSFER,),
)
_TIER = np.zeros(r.BETWEEN + 1, np.int8)
for _tier, _roles in enumerate(_TIERS):
    _TIER[list(_roles)] = _tier
# A launch that follows a span within this share of its length had waited for it.
_PROMPT_SHARE = 0.1
_LABELS = ("role", "name", "detail", "within")


class Scene(NamedTuple):
    """What is known of a stretch of time besides the spans.

    `edges` holds each step's start, its end, and the end of the pause that is counted after it.
    `modules` are those that did a good part of the work.
    """

    edges: Array
    gaps: Cover
    compute: Cover
    modules: Array


class _Canvas:
    """The gaps, cut wherever a span or a step begins or ends. Time passes only within gaps."""

    def __init__(self, spans: Columns, scene: Scene) -> None:
        starts, ends = scene.gaps.until(spans["start"]), scene.gaps.until(spans["end"])
        self.spans = dict(take(spans, is_seen := ends > starts))
        starts, ends, edges = starts[is_seen], ends[is_seen], scene.gaps.until(scene.edges)
        cuts = np.sort(np.concatenate([starts, ends, edges]))
        cuts = cuts[run_starts(cuts)]
        self.firsts, self._ends = np.searchsorted(cuts, starts), np.searchsorted(cuts, ends)
        self.lengths = np.diff(cuts)
        self.windows = np.searchsorted(edges, cuts[:-1], "right") - 1

    def best(self, is_candidate: Array, *order: Array) -> Array:
        """For each piece, the first by `order` of the spans over it, or -1."""
        if not len(own := np.flatnonzero(is_candidate)):
            return np.full(len(self.lengths), -1)
        own = own[np.lexsort([key[own] for key in reversed(order)])]
        found = first_over(self.firsts[own], self._ends[own], len(self.lengths))
        spans: Array = np.append(own, -1)[found]
        return spans

    def of(self, column: str, spans: Array, otherwise: int = 0) -> Array:
        values: Array = np.append(self.spans[column], otherwise)[spans]
        return values


def _is_driver(spans: Columns, is_main: Array) -> Array:
    """Which spans are of the threads that run the steps. Other threads delay no launch."""
    roles = spans["role"]
    is_call = roles == r.CALL
    is_call &= is_main | (not (is_call & is_main).any())
    for is_sign in (is_call | (roles == r.MARKER), roles == r.LAUNCH):
        if len(threads := spans["thread"][is_sign]):
            return np.isin(spans["thread"], threads)
    return np.ones(len(spans["role"]), bool)


def _queued(spans: Columns, scene: Scene) -> Columns:
    """The waits for work that had already been launched, which no host span can be blamed for."""
    own = spans["is_driver"] & np.isin(spans["role"], (r.LAUNCH, r.CALL))
    launches = Cover(spans["start"][own], spans["end"][own])
    ends = scene.compute.starts
    starts = np.append(scene.edges[0], scene.compute.ends)[: len(ends)]
    begun = np.searchsorted(launches.starts, ends, "right")
    launched = np.append(0, launches.ends)[begun]
    # A step's first work has a launch before it, unless the two clocks disagree.
    steps = scene.edges[::3]
    is_first = np.searchsorted(steps, starts) < np.searchsorted(steps, ends, "right")
    is_queued = (begun > 0) & (launched < ends) & ((launched > starts) | ~is_first)
    found = {"start": np.maximum(starts, launched)[is_queued], "end": ends[is_queued]}
    blank = {name: np.zeros(len(found["end"]), column.dtype) for name, column in spans.items()}
    return blank | found | {"role": blank["role"] + r.NOTHING, "is_driver": blank["is_driver"] == 0}


def _count_within(times: Array, spans: Columns) -> Array:
    counts: Array = np.searchsorted(times, spans["end"]) - np.searchsorted(times, spans["start"])
    return counts


def _name_the_stages(canvas: _Canvas, found: Columns, names: Names) -> None:
    """A wait for tf.data is named after the stage furthest upstream that was running."""
    spans, waits = canvas.spans, found["role"] == r.INPUT
    in_pipeline = np.isin(spans["role"], (r.PIPELINE, r.INPUT))
    depths = ById(lambda id: naming.stage_depth(names[id]))(spans["name"] * in_pipeline)
    stages = canvas.best(depths > 0, -depths)
    found["name"] = np.where(waits & (stages >= 0), canvas.of("name", stages), found["name"])
    is_op = (spans["role"] == r.PIPELINE) & (spans["op"] != 0) & (depths == 0)
    ops = canvas.best(is_op, spans["end"] - spans["start"])
    found["detail"] = np.where(waits, canvas.of("name", ops), found["detail"])


def _of_profile(spans: Columns, scene: Scene, names: Names) -> tuple[_Canvas, Columns]:
    is_call = np.isin(spans["role"], (r.CALL, r.LAUNCH))
    is_main = is_call & np.isin(spans["module"], scene.modules)
    spans["is_driver"] = _is_driver(spans, is_main)
    calls = np.sort(spans["start"][is_main if is_main.any() else is_call])
    launches = np.sort(spans["start"][is_call & spans["is_driver"]])
    queued = _queued(spans, scene)
    is_busywork = (spans["role"] == r.RUNTIME) | (spans["role"] == r.PYTHON)
    kept = np.flatnonzero(spans["is_driver"] | ~is_busywork)
    for column in list(spans):
        spans[column] = np.append(spans[column][kept], queued[column])
    canvas = _Canvas(spans, scene)
    spans.clear()
    spans = canvas.spans
    roles, lengths, is_driver = spans["role"], spans["end"] - spans["start"], spans["is_driver"]
    roles[is_driver & (roles == r.PIPELINE)] = r.INPUT
    others = np.flatnonzero(~is_driver & (roles == r.ANNOTATION))
    ends = spans["end"][others]
    delays = np.append(launches, 1 << 62)[np.searchsorted(launches, ends)] - ends
    roles[others[delays < _PROMPT_SHARE * lengths[others]]] = r.AWAITED
    # A span around several steps, such as an epoch's, says nothing of any one.
    is_own = is_driver & (_count_within(scene.edges[::3], spans) < 2)
    is_python, is_note = is_own & (roles == r.PYTHON), is_own & (roles == r.ANNOTATION)
    is_aside = _count_within(calls, spans) == 0
    # The outermost function that leads to no launch is the user's own, where the innermost is not.
    order = np.where(is_python & is_aside, -lengths, lengths)
    is_candidate = is_own | (roles <= r.CPU_COLLECTIVE) | (is_driver & (roles < r.ANNOTATION))
    is_candidate |= roles == r.AWAITED
    best = canvas.best(is_candidate, _TIER[roles], order)
    is_queued = canvas.of("role", best, r.MARKER) == r.NOTHING
    role = np.where(is_queued, r.WAIT, canvas.of("role", best, r.NOTHING))
    # While the program waits, the runtime's own threads may be launching its work.
    others = canvas.best(~is_driver & np.isin(roles, (r.LAUNCH, r.WAIT)), lengths)
    is_launch = (role == r.WAIT) & (canvas.of("role", others) == r.LAUNCH)
    role[is_launch | (role == r.CALL)] = r.LAUNCH

    name = canvas.of("name", best)
    modules = canvas.of("module", best)
    name = np.where((role == r.COMPILE) & (modules != 0), modules, name)
    callers = canvas.of("module", canvas.best(roles == r.CALL, -lengths))
    name = np.where(role == r.LAUNCH, callers, name) * (role != r.WAIT)
    notes = canvas.best(is_note, lengths)
    around = notes[canvas.firsts]
    is_inside = (around >= 0) & (lengths < lengths[around])
    outermost = canvas.of("name", canvas.best(is_python & is_inside, -lengths))
    innermost = canvas.of("name", canvas.best(is_python, lengths))
    detail = np.select([role == r.ANNOTATION, role == r.PYTHON], [outermost, innermost], 0)
    within = canvas.of("name", canvas.best(is_note & is_aside, lengths))
    within *= (role == r.INPUT) | (role == r.LAUNCH)
    found = {"role": role, "name": name, "detail": detail, "within": within}
    if (role == r.INPUT).any():
        _name_the_stages(canvas, found, names)
    return canvas, found


def _of_trace(spans: Columns, scene: Scene) -> tuple[_Canvas, Columns]:
    canvas = _Canvas(spans, scene)
    roles = canvas.spans["role"]
    best = canvas.best(
        roles != r.NOTHING, _TIER[roles], canvas.spans["end"] - canvas.spans["start"]
    )
    role, blank = canvas.of("role", best, r.WAIT), np.zeros(len(best), np.int64)
    name = canvas.of("name", best) * (role != r.LAUNCH)
    return canvas, {"role": role, "name": name, "detail": blank, "within": blank}


def _totals(pieces: Columns, keys: tuple[str, ...]) -> Columns:
    firsts = run_starts(*(pieces[key] for key in keys))
    return take(pieces, firsts) | {"time": np.add.reduceat(pieces["time"], firsts)}


def blame(spans: Columns, scene: Scene, names: Names, is_profile: bool) -> Columns:
    """The `time` of each `role` and `name` in each `window`, the stretch after that edge.

    `detail` is the function under the span, and `within` the annotation around it, or 0.
    """
    canvas, found = _of_profile(spans, scene, names) if is_profile else _of_trace(spans, scene)
    found |= {"window": canvas.windows, "time": canvas.lengths}
    found = take(found, (canvas.windows % 3 != 2) & (found["role"] != r.WAIT))
    keys = ("window", *_LABELS)
    # Most pieces are like the one before.
    found = _totals(found, keys)
    found = take(found, np.lexsort([found[key] for key in keys]))
    return _totals(found, keys)
