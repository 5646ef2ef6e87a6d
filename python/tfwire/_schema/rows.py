"""The terms in which formats say what rows mean, and in which the core reduces them.

A row has its times, a *label* that says what ran, and a *track* that says where. A catalog numbers
the labels and tracks, and holds the `Sort` of each label. `generated.rs` has every number here.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal

from tfwire._structs import NamedTuple

# The columns of `nodes` that make a label, and a track. Each is held in 32 bits, with 0 for null.
# Of its line, a label keeps only whether it has one.
LABEL = (
    *("node_name", "name", "op", "kind", "category", "module", "hlo_op"),
    *("source_file", "source_line", "duplicate", "occurrences", "inputs", "details", "cost"),
    "line",
)
TRACK = ("device", "line", "thread_id")
# A dispatch is an op that only launches GPU work.
KINDS = ("op", "dispatch", "kernel", "copy", "transfer", "host", "other")
OP, DISPATCH, KERNEL, COPY, TRANSFER, HOST, OTHER = range(len(KINDS))

DAY_NS = 86_400 * 10**9
# Old profiles count their time from their own start, and others from 1970.
YEAR_2000_NS = 946_684_800 * 10**9
# No row lasts 13 days, or starts within twice that of either end of 64-bit time. With those left
# out, differences of times cannot overflow.
LONGEST_NS = 1 << 50
LATEST_NS = (1 << 63) - 2 * LONGEST_NS


class Role(IntEnum):
    """What a row has to do with a step's time."""

    # A device's work. An enclosing row, such as a loop's, stands for what no other row shows.
    COMPUTE = 0
    COLLECTIVE = 1
    COPY = 2
    # An op in which a device only waits for its input.
    INFEED = 3
    ENCLOSING = 4
    # What may explain a gap in that work.
    COMPILE = 5
    INPUT = 6
    CPU_OP = 7
    CPU_COLLECTIVE = 8
    LAUNCH = 9
    # The launch of a whole function.
    CALL = 10
    WAIT = 11
    # No row has this. It is the wait for work that had already been launched.
    QUEUED = 12
    ANNOTATION = 13
    PYTHON = 14
    # A Python call that waits for another thread or process.
    BLOCKED = 15
    RUNTIME = 16
    MARKER = 17
    TRANSFER = 18
    # An input pipeline's own spans, and the ops that it runs.
    PIPELINE = 19
    PIPELINE_OP = 20
    # What explains nothing: a moment, any other row, and one that is not on its step's clock.
    INSTANT = 21
    NOTHING = 22
    UNPLACED = 23


ROLES = len(Role)
WORK_ROLES = 5


def mask(*roles: int) -> int:
    """A set of roles as bits."""
    return sum(1 << role for role in set(roles))


class Sort(NamedTuple):
    """What the core needs to know of a label."""

    kind: int
    # Without and then with kernels in its step, the role of a plain row and of one around others.
    roles: tuple[int, int, int, int]
    module: int
    # How far up an input pipeline it is, from 1.
    depth: int
    # Whether the filters keep it, and whether it then stays. A duplicate is counted, and goes.
    is_selected: bool
    is_kept: bool
    # Whether each run of a graph begins with it.
    is_first: bool


# A span's traits. It is on a thread that runs the steps; no call of the step's main function
# begins in it; it ended right after the devices' work or, on another thread, right before a launch.
DRIVER, ASIDE, PROMPT = 1, 2, 4
TRAITS = 8
# "Right after" is within this share of its length.
PROMPT_SHARE = 0.1
# A device takes up to this long to go from one op to the next, whatever the host does.
SHORT_GAP_NS, SHORT_GAP_SHARE = 10_000, 0.01
# Shorter waits, and calls of Python or the runtime, are many, and the spans around them say more.
SLIGHT_NS = 2_000
# A stack is cut short of any call that holds less than this share of all gaps.
SLIGHT_SHARE = 0.002
# The main function is any that did this share of the work.
MAIN_SHARE = 0.1
# A chip that did less than this share of the busiest one's work takes no part in a step.
LEAST_PART = 0.05
# When the time until the next step counts: never; if the numbers are adjacent; also if hardly any
# work ran in it.
NO_PAUSES, ADJACENT_PAUSES, IDLE_PAUSES = range(3)


class Layer(NamedTuple):
    """One contest for each moment in which no device worked.

    `ranks` has a byte for each role and its traits, and 0 takes no part. The lowest rank wins, and
    then the shortest span if the rank is odd, and the longest if it is even.
    """

    ranks: bytes
    # Its winner is told only where that of the first layer has one of these roles.
    under: int = -1
    # The roles of winners whose label and traits are told. Of others, only the role is.
    named: int = -1
    # Whether the deepest stage of a pipeline wins instead, and only stages take part.
    is_by_depth: bool = False
    # Whether the spans around the winner on its track are told too, if they are in such a layer.
    # The first layer cannot be one.
    has_stack: bool = False


class Winner(NamedTuple):
    """The span that won a layer, or one around it."""

    label: int
    role: int
    traits: int


class Grouping(NamedTuple):
    """Gives rows their keys. A key below 0 leaves the row out.

    `steps` has a key for each step. `labels` and `tracks` are tables of 32-bit keys, or name the
    field that is the key, or are None to give every row the key 0.
    """

    steps: Sequence[int]
    labels: bytes | Literal["label", "kind"] | None = None
    tracks: bytes | Literal["device"] | None = None
    # Only rows of these roles, with at least this much time of their own.
    roles: int = -1
    least_ns: int = 0
    # The roles whose spans are cut to their step, when they are united.
    clipped: int = 0
    # Whether the host's rows and instants are left out.
    is_of_work: bool = False


class Quantile(NamedTuple):
    """A place among sorted values, which are first padded with zeros to a count."""

    numerator: int
    denominator: int
    padded: int = 0


# A critical path through rows that name no inputs. What starts within this time of a row's end is
# taken to have waited for it.
HANDOVER_NS = 20_000
# The host went on because the work was done, if that was within this last share of its span.
TAIL_SHARE = 0.1
# How many of the rows that ended next after a node became runnable may have made it so.
ENABLERS_TRIED = 64
# A timeline tries this many lanes in turn, and then the one that has been free for longest.
SCANNED_LANES = 8


class Style(NamedTuple):
    """How a timeline is printed."""

    # Perfetto's format, or else Chrome's JSON, which the other fields are for.
    is_binary: bool = False
    has_steps: bool = True
    # Whether the rows have microseconds in place of nanoseconds.
    has_micros: bool = False
    arrow_end: str = '"ph":"f","bp":"e"'
