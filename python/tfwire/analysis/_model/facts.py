"""What a format says of its steps beside their rows: what they lack, and which calls they hold."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any

from tfwire._display import plural
from tfwire._engine.recording import Limits
from tfwire._errors import Error
from tfwire.analysis._model.numbers import median, quantile, tidy
from tfwire.analysis._model.steps import Steps
from tfwire.analysis._results import Function, Note

# Of the files or the modules that have a note of one kind, so many are quoted.
_QUOTED = 2


def _parsed(text: str) -> list[Any]:
    import json

    try:
        if isinstance(value := json.loads(text), list):
            return value
    except (ValueError, RecursionError):
        pass
    raise Error(f"a step's notes or calls are damaged: {text[:80]!r}")


def _notes(steps: Steps, id: int) -> Iterator[tuple[Any, str, list[Any]]]:
    for note in _parsed(steps.names[id]) if id else ():
        if isinstance(note, dict) and isinstance(doubts := note.get("doubts"), list):
            yield str(note.get("kind")), str(note.get("text")), doubts


def notes_of(steps: Steps) -> list[Note]:
    """Where there are several files, each note begins with the name of its own."""
    by_kind: dict[Any, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    for source, id in dict.fromkeys(
        compress(zip(steps.source, steps.notes, strict=True), steps.notes)
    ):
        for kind, text, _ in _notes(steps, id):
            by_kind[kind][source].append(text)
    are_several, found = bool(by_kind) and len(set(steps.source)) > 1, []
    for kind, sources in by_kind.items():
        for source in list(sources)[:_QUOTED]:
            file = f"{os.path.basename(steps.names[source])}: " * are_several
            found += [Note(kind, file + text) for text in sources[source]]
        if (others := len(sources) - _QUOTED) > 0:
            found[-1] = Note(
                kind, f"{found[-1].text} The like holds for {plural(others, 'more file')}."
            )
    return found


def doubted(steps: Steps, at: Sequence[int]) -> set[str]:
    """The kinds of finding that some steps cannot bear out."""
    ids = steps.notes_among(at)
    return {str(kind) for id in ids for _, _, doubts in _notes(steps, id) for kind in doubts}


def _facts(steps: Steps, at: Sequence[int], fact: str, kind: Any) -> Iterator[tuple[str, Any]]:
    for text in sorted(map(steps.names.__getitem__, steps.notes_among(at) - {0})):
        for each in _parsed(text):
            if isinstance(each, dict) and isinstance(each.get(fact), kind):
                yield str(each.get("function")), each[fact]


def stated(steps: Steps, at: Sequence[int], fact: str) -> dict[str, float]:
    """Something that the format knows of some steps' compiled functions, by their names."""
    return dict(_facts(steps, at, fact, int | float))


def facts_of(
    steps: Steps, at: Sequence[int], fact: str, **kinds: type
) -> Iterator[tuple[str, dict[str, Any]]]:
    """A fact that has several parts, of which some must be of certain types."""
    found = _facts(steps, at, fact, dict)
    return (own for own in found if all(isinstance(own[1].get(k), kinds[k]) for k in kinds))


def _rate(said: Any) -> float | None:
    return said if isinstance(said, int | float) and said > 0 else None


def limits_of(steps: Steps) -> list[Limits]:
    """Those of each kind of chip."""
    found: list[Limits] = []
    for _, said in facts_of(steps, range(len(steps)), "limits", flops=dict):
        peaks = {name: peak for name, peak in said["flops"].items() if _rate(peak)}
        own = Limits(peaks, _rate(said.get("bandwidth")))
        found += [own] * (own not in found)
    return found


def lacking_hlo(modules: Iterable[str | None], what: str) -> list[Note]:
    """A note, if there are any. `what` is unknown of them."""
    if not (names := sorted(filter(None, modules))):
        return []
    more = f" and of {len(names) - _QUOTED:,} more" * (len(names) > _QUOTED)
    text = f"The HLO of {', '.join(names[:_QUOTED])}{more} is missing or damaged"
    return [Note("hlo_missing", f"{text}, so the {what} unknown there.")]


def function_at(steps: Steps, at: Sequence[int], source: str) -> str | None:
    """The Python function of a source line, if that is among the costliest."""
    return next((name for name, own in _facts(steps, at, "source", str) if own == source), None)


def makers_of(steps: Steps, at: Sequence[int]) -> dict[str, str]:
    """For the costliest instructions, the library's function that asked for each."""
    return {instruction: name for name, instruction in _facts(steps, at, "makes", str)}


def functions_of(steps: Steps) -> list[Function]:
    """The one whose calls took the longest in all comes first."""
    latencies: dict[str, list[Any]] = defaultdict(list)
    texts = ",".join(map(steps.names.__getitem__, filter(None, steps.calls)))
    for calls in _parsed(f"[{texts}]") if texts else ():
        for name, own in calls.items() if isinstance(calls, dict) else ():
            latencies[name] += own if isinstance(own, list) else ()
    found = []
    for name, own in latencies.items():
        known = sorted(time for time in own if isinstance(time, int))
        spread = (median(known), quantile(known, 0.95), quantile(known, 0.99)) if known else ()
        times: list[Any] = [tidy(round(time, 3)) for time in spread] or [None] * 3
        found.append((-sum(known), name, Function(name, len(own), *times)))
    return [function for *_, function in sorted(found)]
