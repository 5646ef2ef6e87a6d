"""Measures how much the first bytes of something look like a given message.

Any bytes may parse as any message, because unknown fields are allowed. So detection weighs the
fields that fit the schema against those that do not.
"""

from __future__ import annotations

from collections.abc import Iterable

from tfwire._errors import CUT
from tfwire._schema import wire
from tfwire._schema.descriptors import MESSAGES, Descriptor, FieldDescriptor

# A real trace has proved itself long before this many fields.
_FIELDS_PER_RECORD = 48
_FIELD, _STRING, _DEVICE_NAME = 1.0, 1.0, 8.0
# A newer TensorFlow adds fields, and a killed one leaves a cut file; neither says much.
_UNKNOWN, _CUT = 0.25, 0.25
_MISFIT, _MALFORMED = 4.0, 6.0
_DEVICE_FIELD = MESSAGES["DeviceStepStats"].fields_by_name["device"]


class Resemblance:
    """Evidence for and against. A range may run past the end of `data`, which is only a head."""

    def __init__(self, data: bytes, is_whole: bool) -> None:
        self._data, self._is_whole = data, is_whole
        self._budget = 0
        self.support = self.doubt = 0.0

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Whether it is plausible, whether it is flawless, and its score: higher is better."""
        score = self.support - self.doubt
        return score > 0, score > 0 and not self.doubt, score

    def weigh(self, message: str, ranges: Iterable[tuple[int, int]]) -> Resemblance:
        for start, end in ranges:
            self._budget = _FIELDS_PER_RECORD
            self._message(MESSAGES[message], start, end)
        return self

    def _message(self, message: Descriptor, at: int, end: int) -> None:
        data, seen = self._data, set()
        known_end = min(end, len(data))
        while at < known_end and self._budget:
            self._budget -= 1
            try:
                tag, start = wire.read_prefix(data, at, known_end)
                if tag & 7 == wire.LEN and tag >= 8:
                    length, start = wire.read_prefix(data, start, known_end)
                    at = start + length
                else:
                    at = wire.read_field(data, at, known_end)[2]
            except wire.WireError as error:
                if error.flaw != CUT or end <= len(data):
                    self.doubt += _MALFORMED
                else:
                    self.doubt += _CUT * self._is_whole
                return
            if at > end:
                self.doubt += _MALFORMED
                return
            if field := message._field_for_tag(tag):
                self.doubt += _MISFIT * (field in seen and not field.is_repeated)
                self._field(field, start, at)
                seen.add(field)
            else:
                self.doubt += _MISFIT if tag >> 3 in message.fields_by_number else _UNKNOWN
            self.doubt += _CUT * (self._is_whole and at > len(data))

    def _field(self, field: FieldDescriptor, start: int, end: int) -> None:
        self.support += _FIELD
        if field.message_type:
            self._message(field.message_type, start, end)
        elif field.type == field.TYPE_STRING and (
            value := self._data[start : min(end, start + 256)]
        ):
            # The last character of the sample may be cut.
            if value[0] in b"\x0a\x12\x1a" or "\ufffd" in value.decode(errors="replace")[:-1]:
                self.doubt += _MISFIT
            else:
                self.support += (
                    _DEVICE_NAME if field is _DEVICE_FIELD and value[0] == ord("/") else _STRING
                )
