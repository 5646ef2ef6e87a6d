"""Draws a profile's events on the threads and streams that ran them."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import compress, groupby
from json.encoder import encode_basestring_ascii as _quote
from typing import TYPE_CHECKING, NamedTuple

from tfwire._schema.columns import NULL
from tfwire.analysis._chrome import FRACTIONS, ChromeTrace
from tfwire.analysis._lanes import Stacks

if TYPE_CHECKING:
    from tfwire._backend.seam import Names

_DESCRIBED = (
    *("node_name", "name", "op", "kind", "category", "module", "hlo_op", "source_file"),
    *("source_line", "duplicate"),
)
COLUMNS = (*_DESCRIBED, "line", "thread_id", "correlation_id")


class _Events(NamedTuple):
    """One line's. An arrow's number is positive at its launch, and negative at the device's end."""

    start: array[int]
    duration: array[int]
    text: list[str]
    step: list[str]
    arrow: array[int]


class Threads:
    """Holds a profile until `flush`, since a span may enclose events of any of its steps."""

    def __init__(self, trace: ChromeTrace, names: Names, origin: int, has_arrows: bool) -> None:
        self._trace, self._names, self._origin, self._has_arrows = trace, names, origin, has_arrows
        self._on_device = names.intern(["kernel", "copy"])
        self._lines: dict[tuple[int, int, int], _Events] = {}
        self._description = lru_cache(None)(self._describe)
        self._tracks = self._arrows = 0

    def _describe(self, *row: int) -> str:
        """A slice but for its place and step, with its arguments left open."""
        *ids, line, is_duplicate = row
        title, name, op, kind, category, module, hlo_op, file = map(self._names.__getitem__, ids)
        arguments = {
            "name": name or title or "",
            "op": op,
            "category": category,
            "module": module,
            "hlo_op": hlo_op,
            "source": f"{file}:{line}" if file and line != NULL else file,
        }
        listed = [f'"{key}":{_quote(text)}' for key, text in arguments.items() if text is not None]
        listed += ['"duplicate":true'] * (is_duplicate == 1)
        return f'"name":{_quote(title or "")},"cat":"{kind}","args":{{{",".join(listed)}'

    def _launches(self, nodes: Mapping[str, Sequence[int]]) -> array[int]:
        ids, starts, kinds = nodes["correlation_id"], nodes["start_ns"], nodes["kind"]
        arrows = array("q", [0]) * len(ids)
        linked = list(compress(range(len(ids)), map(NULL.__ne__, ids))) if self._has_arrows else []
        launches = {ids[at]: at for at in linked if kinds[at] not in self._on_device}
        for at in linked:
            launch = launches.get(ids[at])
            # A device's clock may lag, and an arrow cannot point back in time.
            if launch is not None and kinds[at] in self._on_device and starts[launch] < starts[at]:
                if not arrows[launch]:
                    arrows[launch] = self._arrows = self._arrows + 1
                arrows[at] = -arrows[launch]
        return arrows

    def add_step(self, step: int, nodes: Mapping[str, Sequence[int]]) -> None:
        ending, arrows = "}" if step == NULL else f',"step":{step}}}', self._launches(nodes)
        first = 0
        for key, run in groupby(
            zip(nodes["device"], nodes["line"], nodes["thread_id"], strict=True)
        ):
            own = slice(first, first := first + sum(1 for _ in run))
            if key not in self._lines:
                self._lines[key] = _Events(array("q"), array("q"), [], [], array("q"))
            events = self._lines[key]
            events.start.extend(map((-self._origin).__add__, nodes["start_ns"][own]))
            events.duration.extend(nodes["duration_ns"][own])
            events.text.extend(map(self._description, *(nodes[name][own] for name in _DESCRIBED)))
            events.step.extend([ending] * (own.stop - own.start))
            events.arrow.extend(arrows[own])

    def _drawn(self, pid: int, line: str, events: _Events) -> Iterator[str]:
        (starts, durations, texts, steps, arrows), parts = events, FRACTIONS
        # A span comes before those that it encloses.
        order = sorted(range(len(starts)), key=durations.__getitem__, reverse=True)
        order.sort(key=starts.__getitem__)
        place, openings = Stacks().place, list[str]()
        for at in order:
            start, length = starts[at], durations[at]
            if (track := place(start, start + length)) == len(openings):
                self._tracks += 1
                where = f'"pid":{pid},"tid":{self._tracks}'
                name = _quote(f"{line} (overlapping {track})" if track else line)
                yield f'{{"ph":"M","name":"thread_name",{where},"args":{{"name":{name}}}}}'
                openings.append(f'{{"ph":"X",{where},"ts":')
            flow = ""
            if arrow := arrows[at]:
                flow = f',"bind_id":"{abs(arrow):#x}","flow_{"out" if arrow > 0 else "in"}":true'
            yield (
                f"{openings[track]}{start // 1000}{parts[start % 1000]},"
                f'"dur":{length // 1000}{parts[length % 1000]},{texts[at]}{steps[at]}{flow}}}'
            )

    def flush(self) -> None:
        """Writes the profile that was added."""
        names = self._names
        for key in sorted(self._lines, key=lambda key: (names[key[0]], names[key[1]], key[2])):
            pid = self._trace.pid(key[0])
            self._trace.emit(self._drawn(pid, names[key[1]], self._lines.pop(key)))
        self._description.cache_clear()
