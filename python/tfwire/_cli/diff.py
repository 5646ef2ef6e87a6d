"""`tfwire diff`."""

from __future__ import annotations

import sys
from typing import Any

from tfwire import analysis
from tfwire._cli import arguments as shared
from tfwire._cli.output import discard_output, print_result, print_table, say
from tfwire._containers.pieces import warn
from tfwire._display import duration, percent, plural

TOO_FEW_STEPS = "There are too few steps to judge: each run needs at least 3, and 10 are better."
_LISTED_CHANGES = 10


def _changes(title: str, changes: list[analysis.Change]) -> None:
    if not changes:
        return
    say()
    rows = (
        (
            c.name,
            c.kind,
            duration(c.before_ns or None),
            duration(c.after_ns or None),
            f"{c.ratio:.2f}x" if c.ratio else "-",
            percent(c.share),
        )
        for c in changes[:_LISTED_CHANGES]
    )
    print_table(
        "<<>>>>", (f"{title} ({len(changes):,})", "kind", "before", "after", "ratio", "share"), rows
    )


def _print(result: analysis.Diff) -> None:
    """Prints a comparison."""
    before = f"{duration(result.before_step_ns)} over {plural(result.before_steps, 'step')}"
    after = f"{duration(result.after_step_ns)} over {plural(result.after_steps, 'step')}"
    say(
        f"Median step: {before}, then {after}"
        + (f" ({result.step_ratio:.2f}x)" if result.step_ratio else "")
    )
    say(f"Drift: the typical node takes {result.drift:.2f}x as long, which is allowed for.")
    if not result.conclusive:
        say(TOO_FEW_STEPS)
    elif result.step_regressed:
        say("Regression: the step time grew by more than --step-threshold.")
    elif not result.regressions:
        say("No regression.")
    _changes("regressed", result.regressions)
    _changes("improved", result.improvements)
    _changes("added", result.added)
    _changes("removed", result.removed)


def diff(arguments: shared.Arguments) -> int:
    """Show what got slower between two runs, beyond noise. The exit status is 1 if anything did.

    A run that is slower everywhere has drifted, which is reported and allowed for. To fail on
    that too, use --step-threshold.
    """
    before, after = shared.source([arguments.before, arguments.after])
    thresholds = {name: getattr(arguments, name) for name in ("threshold", "step_threshold")}
    result = analysis.diff(before, after, **thresholds, **shared.selection(arguments))
    if arguments.json and not result.conclusive:
        warn(UserWarning(TOO_FEW_STEPS))
    try:
        print_result(arguments.json, result, lambda: _print(result))
        sys.stdout.flush()
    except BrokenPipeError:
        # `| head` must not turn a failed gate into a passed one.
        discard_output()
    return int(result.regressed)


def register(commands: Any) -> None:
    """Adds the command."""
    parser = shared.add_command(commands, "diff", diff, "before/ after/ --step-threshold 10%")
    shared.add_filters(parser)
    shared.add_json(parser)
    parser.add_argument("before", metavar="BEFORE", help=shared.SOURCE_HELP)
    parser.add_argument("after", metavar="AFTER")
    parser.add_argument(
        "--threshold",
        type=shared.share,
        default=0.02,
        metavar="SHARE",
        help="the growth of a node that matters, as a share of all nodes' time, "
        "such as 0.05 or 5%% (default: %(default)s)",
    )
    parser.add_argument(
        "--step-threshold",
        type=shared.share,
        metavar="SHARE",
        help="also fail if the median step grew by more than this",
    )
