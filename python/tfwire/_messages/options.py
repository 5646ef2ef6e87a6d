"""What TensorFlow makes of optimizer options."""

from __future__ import annotations

from tfwire._messages.classes import OptimizerOptions
from tfwire._messages.readable import as_message

_DEFAULT_FOLDED_BYTES = 10 << 20


def effective_options(options: OptimizerOptions.OrBuilder) -> OptimizerOptions:
    """The options that TensorFlow would apply.

    Level L1, the default, turns on common-subexpression elimination and constant folding, beside
    the flags that are set. With folding on, a `max_folded_constant_in_bytes` of 0 means 10 MiB.
    With folding off, that limit is ignored, and reads as 0.
    """
    applied: OptimizerOptions.Builder = as_message(
        OptimizerOptions.DESCRIPTOR, options
    ).to_builder()
    if applied.opt_level >= OptimizerOptions.L1:
        applied.do_common_subexpression_elimination = applied.do_constant_folding = True
    limit = applied.max_folded_constant_in_bytes or _DEFAULT_FOLDED_BYTES
    applied.max_folded_constant_in_bytes = limit if applied.do_constant_folding else 0
    return applied.build()
