"""Recognizes a profiler's JSON trace, and gives it as one block."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tfwire._containers import strangers
from tfwire._containers.documents import DocumentCutter
from tfwire._containers.pieces import Damage, Piece
from tfwire._errors import DecodeError
from tfwire._patterns import lazily

_START = lazily(rb'(?:\xef\xbb\xbf)?\s*+{(?=.*?"traceEvents"\s*+:)', re.DOTALL)
_PLANE = lazily(
    rb'"name"\s*+:\s*+"(?:[^"]* )?\\?/(?:host:CPU|device:[A-Z]+:\d+[^"]*)(?<! Compute)"'
)


def begins(head: bytes) -> bool:
    """Whether these are the first bytes of such a trace, and not of tfwire's own timeline."""
    is_like = _START.match(head) and (b'"highres-ticks"' in head or _PLANE.search(head))
    return bool(is_like) and not strangers.is_own_timeline(head)


class TraceJsonCutter(DocumentCutter):
    """A trace that is cut, or is not JSON, is lost whole."""

    def _parsed(self, data: bytes, offset: int, line: int) -> Iterator[Piece]:
        from tfwire._formats.trace_json.events import as_xspace

        try:
            encoded = as_xspace(data)
        except DecodeError as error:
            self.record += 1
            yield Damage(type(error)(error.reason, self._source, 0, offset), len(data))
        else:
            yield self._block(encoded, (0, len(encoded), 1), "whole", offset)
