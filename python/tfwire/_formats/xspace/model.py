"""Takes a profile through the stages that end in rows."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from tfwire._containers.pieces import Block, Damage, SkippedName
from tfwire._errors import DecodeError
from tfwire._formats.meaning import naming
from tfwire._formats.meaning.costs import encoded_plans
from tfwire._formats.xspace import events, functions, hardware, head_start, launches, notes, steps
from tfwire._formats.xspace.calls import by_step, calls_of
from tfwire._formats.xspace.labels import Label, labels, plain_labels, work_labels
from tfwire._formats.xspace.lines import Line
from tfwire._formats.xspace.planes import Contents
from tfwire._formats.xspace.programs import Programs
from tfwire._formats.xspace.shapes import Setting, Shape, classify
from tfwire._formats.xspace.steps.plans import Evidence, Plan
from tfwire._schema import profile as role
from tfwire._schema.profile import Correction, Extent, LineRow, PlaneRow, ShapeRow
from tfwire._schema.rows import YEAR_2000_NS
from tfwire._structs import NamedTuple
from tfwire._threads import meanwhile

if TYPE_CHECKING:
    from tfwire._backend.profile_seam import Columns, Profile

# A smaller profile gains nothing from another thread.
_SHARED_BYTES = 1 << 20


class Model(NamedTuple):
    """A profile that is divided into steps, and what is known of it as a whole."""

    profile: Profile
    # The `steps` table. Its last record may be that of the events outside every step.
    steps: Columns
    # Each variant's label, and each line's columns.
    labels: list[Label]
    lines: Columns
    # The time that picoseconds count from.
    origin_ns: int
    damage: list[Damage]
    # The signs that the profiler dropped events.
    dropped: list[SkippedName]
    hosts: list[str]
    # The number of events of each plane.
    planes: dict[str, int]
    warnings: list[str]
    notes: list[str]
    evidence: Evidence
    programs: Programs

    def completed(self, wanted: Container[str]) -> Model:
        """With those of some columns that take a close look at the HLO."""
        labels, steps, rest = self.labels, dict(self.steps), [None] * (len(self.steps["rows"]) - 1)
        has_costs = any(name in wanted for name in ("flops", "bytes_accessed", "cost"))
        if has_costs or "plans" in wanted:
            from tfwire._formats.xspace.costs import Ops, costed

            ops = Ops(self.evidence)
            labels = costed(labels, ops) if has_costs else labels
            steps["plans"] = [encoded_plans(ops.plans()) if "plans" in wanted else None, *rest]
        if "hlo" in wanted and (protos := list(self.programs.protos())):
            from tfwire._formats.hlo.text import packed

            steps["hlo"] = [packed(protos), *rest]
        return self._replace(labels=labels, steps=steps)


def _read_whole_planes(contents: Contents, threads: int, joins: bool) -> events.Events:
    data = contents.block.data
    begun = head_start.events_of(data)
    if found := (joins and begun) or events.of_planes(data, contents.planes, threads, joins):
        return found
    contents.drop_invalid_planes()
    if found := events.of_planes(data, contents.planes, threads, joins):
        return found
    raise DecodeError("not a valid XSpace: groups nest too deep in a plane", contents.block.source)


def _stated(planes: Sequence[PlaneRow], name: str) -> int:
    """A time since the epoch that a plane states, or 0."""
    times = (stats.get(name) for _, stats, _ in planes)
    return next((value for value in times if isinstance(value, int) and value > 0), 0)


def _origin_ns(profile: Profile, planes: Sequence[PlaneRow]) -> int:
    """Lines count from the start of profiling, which old TensorFlow does not state."""
    start = _stated(planes, "profile_start_time")
    # Some tools save a profile before its times are shifted.
    return profile.base_ns + (start if profile.base_ns < start // 2 else 0)


def _by_line(lines: Sequence[LineRow], planes: Sequence[PlaneRow]) -> Columns:
    return {
        "device": [planes[plane][0] for plane, *_ in lines],
        "line": [shown or name or str(id) for _, id, name, shown, _ in lines],
        "thread_id": [id & 0xFFFFFFFF for _, id, *_ in lines],
    }


def _steps_table(block: Block, plan: Plan, extents: Sequence[Extent], origin: int) -> Columns:
    spans = [(step.start, step.end) for step in plan.steps]
    numbers: list[int | None] = [step.number for step in plan.steps]
    tags, rules = [step.tag for step in plan.steps], list[str | None](s.rule for s in plan.steps)
    starts: list[int | None] = []
    walls: list[int | None] = []
    if extents[-1][0]:
        # What lies outside every step has no times if none of its events has any.
        spans.append(extents[-1][1] or (1000, 0))
        numbers, tags, rules = [*numbers, None], [*tags, None], [*rules, None]
    for first, last in spans:
        start, end = origin + (first + 500) // 1000, origin + (last + 500) // 1000
        is_timed = -(1 << 63) < start <= end < 1 << 63
        starts.append(start if is_timed else None)
        walls.append(end - start if is_timed else None)
    return {
        "source": [block.source] * len(spans),
        "run": [block.run] * len(spans),
        "record": list(range(len(spans))),
        "step": numbers,
        "tag": tags,
        # A profile that does not say when it began counts from then.
        "wall_time": [each / 1e9 if each and each > YEAR_2000_NS else None for each in starts],
        "start_ns": starts,
        "wall_ns": walls,
        "rows": [extent[0] for extent in extents[: len(spans)]],
        "rule": rules,
    }


def _programs(profile: Profile, planes: Sequence[PlaneRow], shapes: Sequence[Shape]) -> Programs:
    runs = [shape.name for shape in shapes if shape.line == Line.MODULES]
    return Programs(profile, [names for _, _, names in planes], runs)


def _expects_gpu(contents: Contents, planes: Sequence[PlaneRow], lines: Sequence[LineRow]) -> bool:
    """A machine with no GPU also fails to load CUPTI, but it gets no plane for one."""
    has_plane = any(name.startswith("/device:GPU:") for name, _, _ in planes)
    has_failed = any("cupti" in text.lower() for text in contents.warnings)
    return (has_plane and has_failed) or any(line[2].startswith("tf_gpu_private") for line in lines)


@contextmanager
def _working_ahead(profile: Profile, threads: int, for_rows: bool) -> Iterator[None]:
    """Keeps another core busy for the later stages, while a block of Python runs."""
    profile.allow_room(for_rows)
    with meanwhile(profile.work_ahead, threads):
        try:
            yield
        finally:
            profile.allow_room(False)


def _linked(
    profile: Profile,
    rows: list[ShapeRow],
    expects_gpu: bool,
    origin: int,
    threads: int,
    for_rows: bool,
) -> tuple[Evidence, Setting, Programs, list[Correction]]:
    planes, plane_of = profile.planes(), [line[0] for line in profile.lines()]
    names, firsts = [name for name, _, _ in planes], dict[str, int]()
    with _working_ahead(profile, threads, for_rows):
        shapes, setting = classify(rows, expects_gpu)
        work = work_labels(shapes, programs := _programs(profile, planes, shapes))
        runs = launches.cpu_runs(profile, shapes)
        modules = launches.tpu_runs(profile, shapes, [names[plane] for plane in plane_of])
    chips = [firsts.setdefault(naming.chip(name), at) for at, name in enumerate(names)]
    link = partial(profile.link, [own.role for own in shapes], chips, runs, modules)
    with meanwhile(link, threads) as linking:
        plain = plain_labels(shapes, work)
    variants, calls, corrections = linking.result()
    found = labels(shapes, variants, plain, work)
    working = [
        at
        for at, variant in enumerate(variants)
        if shapes[variant[0]].role & role.WORK and found[at].kind != "host"
    ]
    total = sum(variants[at][5] for at in working)
    stated = (_stated(planes, name) for name in ("profile_start_time", "profile_stop_time"))
    began, stopped = ((time - origin) * 1000 if time else None for time in stated)
    facts = plane_of, variants, found, calls_of(calls, shapes), working, total, began, stopped
    return Evidence(profile, shapes, *facts), setting, programs, corrections


def _divided(
    evidence: Evidence, plan: Plan, signs: list[str], warnings: list[str]
) -> tuple[Plan, list[Extent], list[notes.Note]]:
    """Steps from which the profiler dropped events would only seem idle, so they do not count."""
    holes = notes.holes(evidence, plan, warnings) if signs else []
    extents, backlog_end = evidence.profile.divide(plan)
    plan.settle(extents, backlog_end)
    if not signs:
        return plan, extents, []
    kept = notes.recorded_steps(plan, extents, holes)
    note = notes.dropped(signs, len(kept), plan.count)
    if len(kept) < plan.count:
        plan = plan.narrowed(kept)
        extents, _ = evidence.profile.divide(plan)
    return plan, extents, [note]


def build(
    block: Block, threads: int, step_function: str | None = None, for_rows: bool = False
) -> Model:
    """Reads, links and labels every event of a block's whole planes."""
    contents = Contents.of(block)
    # The function may be any span, by its whole name.
    profile, rows = _read_whole_planes(contents, threads, for_rows and not step_function)
    planes, lines = profile.planes(), profile.lines()
    expects_gpu, origin = _expects_gpu(contents, planes, lines), _origin_ns(profile, planes)
    threads = threads if block.end - block.start > _SHARED_BYTES else 1
    evidence, setting, programs, corrections = _linked(
        profile, rows, expects_gpu, origin, threads, for_rows
    )
    with _working_ahead(profile, threads, for_rows):
        signs = notes.losses(evidence, contents.warnings, planes)
        plan = steps.plan(evidence, step_function)
    with meanwhile(partial(_divided, evidence, plan, signs, contents.warnings), threads) as divided:
        costs, windows = list(hardware.facts(evidence, planes)), plan.windows
        calls = by_step(evidence.calls, windows, plan.count)
    plan, extents, told = divided.result()
    if plan.windows is not windows:
        calls = by_step(evidence.calls, plan.windows, plan.count)
    found = list(evidence.labels)
    for at, variant in enumerate(evidence.variants if plan.marks else ()):
        found[at] = found[at]._replace(category="step") if variant[0] in plan.marks else found[at]

    lacks, remarks = notes.lacks(evidence, plan)
    told = [*told, *notes.clocks(corrections, planes), *lacks]
    if setting.untraced:
        told.insert(0, notes.untraced(setting.untraced, contents.warnings))
    table = _steps_table(block, plan, extents, origin)
    records = len(table["record"])
    said = [*(note._asdict() for note in told), *functions.facts(evidence, plan, programs)]
    said += costs
    table["notes"] = [json.dumps(said) if said else None] * records
    table["calls"] = calls[:records]

    counts = Counter({name: 0 for name, _, _ in planes})
    for plane, *_, count in lines:
        counts[planes[plane][0]] += count
    dropped = (f"the profiler dropped events: {sign}. {notes.NOT_IDLE}" for sign in signs)
    losses = [SkippedName(block.source, block.source + text, text) for text in dropped]
    facts = contents.hosts, counts, contents.warnings, [note.text for note in told] + remarks
    by_line = _by_line(lines, planes)
    columns = profile, table, found, by_line, origin
    return Model(*columns, contents.damage, losses, *facts, evidence, programs)
