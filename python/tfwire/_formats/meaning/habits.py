"""What the rule that found a step says about how it was recorded."""

from __future__ import annotations

import re

from tfwire._structs import NamedTuple


class Habits(NamedTuple):
    """What holds for every step that one rule found."""

    # Whether the recording runs on from step to step, and shows all that the host did.
    is_continuous: bool
    # Whether a step was taken to last until the next began.
    is_inferred: bool
    # Whether a step's number is the program's own, and no mere place in a file.
    is_numbered: bool
    # What a peak of memory covers, and why there may be none.
    peak_note: str
    no_peak_note: str
    # Whether a step is a call of a function that is no part of the loop's turns.
    is_aside: bool = False
    # How the steps were found, with a place for their tag.
    description: str = ""


ASIDE = "other function"

_TRACE = Habits(
    is_continuous=False,
    is_inferred=False,
    is_numbered=True,
    peak_note="This covers only what the step itself allocated, "
    "not variables and other buffers that were already there.",
    no_peak_note="There are no allocation records here, so the peak is unknown. TensorFlow writes "
    "them under FULL_TRACE, from version 1.4.",
)
_PROFILE = _TRACE._replace(
    is_continuous=True,
    peak_note="A profile's peak is all that the allocator held or had reserved.",
    no_peak_note="This profile has no memory events, so the peak is unknown. JAX records none on "
    "the CPU, and some of its versions none at all.",
)
_INFERRED = _PROFILE._replace(
    is_inferred=True,
    description="No steps are marked, so a step is one turn of the loop that calls {}.",
)
_BY_RULE: dict[str | None, Habits] = {
    "record": _TRACE._replace(is_numbered=False),
    # What lies outside every step of a profile has no rule.
    None: _PROFILE,
    "markers": _PROFILE._replace(description="Steps are those that the program marked."),
    "groups": _PROFILE._replace(description="Steps are the groups that TensorFlow stored."),
    "steps line": _PROFILE._replace(description="Steps are those of the device's Steps line."),
    "spans": _INFERRED._replace(description="No steps are marked, so each span of {} starts one."),
    "module": _INFERRED,
    "function": _INFERRED,
    ASIDE: _INFERRED._replace(is_aside=True, description="Each call of {} is a step."),
    "call": _PROFILE._replace(
        description="No steps are marked and no function repeats, so a step lasts from a call of "
        "{} to the end of its work."
    ),
    "whole": _PROFILE._replace(
        description="No steps are marked and nothing repeats, so the whole profile is one step."
    ),
}


def habits(rule: str | None) -> Habits:
    """Those of a value of the `rule` column."""
    return _BY_RULE.get(rule, _TRACE)


def numbers_every_step(rule: str | None, tag: str | None) -> bool:
    """Whether two traces with adjacent numbers are of adjacent steps."""
    counts_epochs = re.search("(?i)epoch", tag or "") and not re.search("(?i)step|iter", tag or "")
    return (bool(tag) if rule == "given" else habits(rule).is_numbered) and not counts_epochs
