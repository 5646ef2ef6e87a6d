"""Measures how much the first bytes of something look like a given message.

Any bytes may parse as any message, because unknown fields are allowed. So detection weighs the
fields that fit the schema against those that do not.
"""

from __future__ import annotations

from collections.abc import Iterable

from tfwire._errors import CUT
from tfwire._schema import wire
from tfwire._schema.descriptors import MESSAGES, Descriptor, FieldDescriptor

# The end of a range that has no length of its own.
UNBOUNDED = 1 << 70
# A real trace has proved itself long before this many fields.
_FIELDS_PER_RECORD = 48
# Behind a checksum, a device's name and the start of its first node are proof enough.
_FIELDS_AFTER_DEVICE = 8
_FIELD, _STRING, _DEVICE_NAME = 1.0, 1.0, 8.0
# A newer TensorFlow adds fields, and a killed one leaves a cut file; neither says much.
_UNKNOWN, _CUT = 0.25, 0.25
_MISFIT, _MALFORMED = 4.0, 6.0
_CONVINCING = 4.0
_DEVICE_FIELD = MESSAGES["DeviceStepStats"].fields_by_name["device"]


class Resemblance:
    """Evidence for and against. A range may run past the end of `data`, which is only a head."""

    def __init__(self, data: bytes, is_whole: bool, is_checked: bool = False) -> None:
        self._data, self._is_whole, self._is_checked = data, is_whole, is_checked
        self._budget = 0
        self.support = self._faults = 0.0
        self._unknown = 0
        self._is_cut = self._has_device = False

    @property
    def score(self) -> float:
        return self.support - self._faults - _UNKNOWN * self._unknown - _CUT * self._is_cut

    @property
    def is_spotless(self) -> bool:
        """Whether all fits, as far as the bytes go."""
        return self.support > 0 and not (self._faults or self._unknown)

    @property
    def is_flawless(self) -> bool:
        return self.is_spotless and not self._is_cut

    @property
    def is_plausible(self) -> bool:
        """Random bytes often begin with a field or two, then an unknown one that takes the rest."""
        is_excused = not (self._faults or (self._unknown and (self._is_cut or self.support < 3)))
        return self.score >= _CONVINCING or (self.score > 0 and is_excused)

    @property
    def names_a_device(self) -> bool:
        return self._has_device and self.is_plausible

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Higher is better."""
        return self.is_plausible, self.is_flawless, self.score

    def weigh(self, message: str, ranges: Iterable[tuple[int, int]]) -> Resemblance:
        for start, end in ranges:
            self._budget = _FIELDS_PER_RECORD
            self._message(MESSAGES[message], start, end, is_top=True)
            self._is_cut |= self._is_whole and len(self._data) < end < UNBOUNDED
        return self

    def _message(self, message: Descriptor, at: int, end: int, is_top: bool = False) -> None:
        data, seen = self._data, set()
        known_end = min(end, len(data))
        try:
            while at < known_end and self._budget:
                self._budget -= 1
                tag, start = wire.read_prefix(data, at, known_end)
                if not (field := message._field_for_tag(tag)):
                    is_new = (
                        tag >> 3 not in message.fields_by_number and tag & 7 != wire.START_GROUP
                    )
                    self._unknown += is_new
                    self._faults += _MISFIT * (not is_new)
                if tag & 7 == wire.LEN and tag >= 8:
                    length, start = wire.read_prefix(data, start, known_end)
                    at = start + length
                else:
                    at = wire.read_field(data, at, known_end)[2]
                if at > end:
                    self._faults += _MALFORMED
                    return
                self._is_cut |= self._is_whole and at > len(data)
                if field:
                    # A delimited stream of ten-byte records parses as one field, repeated.
                    # So do steps that were appended to one file, which name a device.
                    is_again = is_top and field in seen and not field.is_repeated
                    is_appended = self._has_device and at - start != 10
                    self._faults += _MISFIT * (is_again and not is_appended)
                    self._field(field, start, at)
                    seen.add(field)
        except wire.WireError as error:
            if error.flaw == CUT and end > len(data):
                self._is_cut |= self._is_whole
            else:
                self._faults += _MALFORMED

    def _field(self, field: FieldDescriptor, start: int, end: int) -> None:
        self.support += _FIELD
        if field.message_type:
            self._message(field.message_type, start, end)
        elif field.type == field.TYPE_STRING and (
            value := self._data[start : min(end, start + 256)]
        ):
            # The last character of the sample may be cut.
            if self._holds_a_message(start, end) or "\ufffd" in value.decode(errors="replace")[:-1]:
                self._faults += _MISFIT
            elif field is _DEVICE_FIELD and value.startswith(b"/"):
                self.support, self._has_device = self.support + _DEVICE_NAME, True
                if self._is_checked and self.is_spotless:
                    self._budget = min(self._budget, _FIELDS_AFTER_DEVICE)
            else:
                self.support += _STRING

    def _holds_a_message(self, start: int, end: int) -> bool:
        """Whether a string begins with a whole field, as it would if the type were wrong."""
        try:
            length, after = wire.read_prefix(self._data, start + 1, min(end, len(self._data)))
        except wire.WireError:
            return False
        return self._data[start] in b"\x0a\x12\x1a" and after + length <= end
