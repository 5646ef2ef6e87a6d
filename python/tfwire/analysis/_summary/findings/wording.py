"""What each finding says."""

from __future__ import annotations

from tfwire._display import duration
from tfwire._engine.recording import Frame
from tfwire._structs import NamedTuple
from tfwire.analysis._model.steps import Series
from tfwire.analysis._results import Finding, FindingKind

BETWEEN_STEPS, NO_SPAN, MANY_OPS = "(between steps)", "(no span)", "(many small ops)"
COMPILING, EAGER_OPS, LOOP = "(compilation)", "(eager ops)", "the loop's mean turn"
ADVICE = {
    "loader": "make it faster, or prepare batches ahead in other threads or processes",
    "awaited": "make that work faster, or run it in more threads or processes",
    "host": "make it faster, do it less often, or move it to another thread",
    "garbage": "collect less often, or leave it to Python",
    "lock": "make that function faster, or run it in other processes",
    "upload": "keep the data on the device, or send less of it, in a smaller dtype",
    "periodic": "do it less often, or in the background",
    "sync": "keep results on the device, and read them less often",
    "library": "do more work in each call, or call the compiled function directly",
    "traced library": "part of this is the Python tracer's cost, so time it without the tracer too",
    "loop": "look at the operators there, such as NumPy's, which the Python tracer does not record",
    "eager": "move this work into a compiled function",
    "small ops": "use a larger batch, or fewer and larger ops",
    "small turns": "use ops on whole arrays in place of the loop, or do more in each turn",
    "pipeline": "run that stage in parallel or cache it, and end the pipeline with a prefetch",
    "stage": "run that stage in parallel, or cache it",
    "parallel stage": "it already runs in parallel, so give it batches or less to do, or cache it",
    "serial stage": "give that stage less to do, or do its work once before training",
    "iterator": "make one, outside the loop, since each new one has to fill its buffers again",
    "python input": "Python runs one call at a time, so use ops in its place, or cache its results",
    "input op": "read and decode in parallel, and end the input pipeline with a prefetch",
    "new shapes": "keep shapes and dtypes the same in every step, or pad to a few",
    "same shapes": "jit the function once, outside the loop, and let no static argument change",
    "other function": "call it less often, or on less data",
    "layer": "look for a cheaper way to compute that layer",
    "one-hot": "look the rows up by index, as `table[ids]` does",
    "table": "use a smaller table, or update only the rows that a batch used",
    "positions": "keep the keys and values in a cache, and compute only the newest position",
    "float64": "use float32 where its precision is enough, and leave `jax_enable_x64` off",
    "float32": "use bfloat16 or float16 for their operands",
    "slack": "look at its shapes with `tfwire efficiency` and `tfwire hlo`",
    "laggard": "this back end is slow at that shape, so try another form of the layer",
    "buffer": "compute it in parts, recompute it, or use a smaller dtype",
    "repeated": "shard its inputs over the devices",
    "cpu op": "place it on the accelerator, or move it into the input pipeline",
    "unnamed": "put trace annotations around the loop's parts, to see what runs there",
    "between": "look at what the loop does there, such as feeding, logging, saving or tracing",
    "compile": "make each function once, and keep its shapes and static arguments the same",
    "retraced": "make each tf.function once, and pass it tensors of one shape, not Python numbers",
    "stall": "look at what those steps do that the others do not",
    "hot op": "make it cheaper, or run it less often",
    "python op": "replace this call into Python with ops, or move it into the input pipeline",
    "copy": "keep the data on the device, or start the copy while earlier work still runs",
    "transfer": "send less, or keep the variables on the workers that use them",
    "collective": "overlap it with compute, send less, or do more work between exchanges",
    "imbalance": "even out the work, or look for what slows that one down",
}


class Draft(NamedTuple):
    """A finding before its share is known. `where` follows "N% of the mean step"."""

    kind: FindingKind
    name: str
    time_ns: float
    where: str
    advice: str | None
    detail: str | None = None
    # Of eager ops, the user's function that launches them.
    caller: Frame | None = None


def quoted(name: str) -> str:
    """A name within a sentence. A kernel's or an instruction's can be pages long."""
    return f"`{name}`" if len(name) <= 80 else f"`{name[:30]}...{name[-47:]}`"


def sentence(draft: Draft, step_ns: float, subject: str) -> str:
    """`subject` names the step that the share is of."""
    time = min(draft.time_ns, step_ns)
    amount = f"{duration(time)} of {duration(step_ns)}"
    return f"{time / step_ns:.0%} of {subject} ({amount}) {draft.where}"


def advised(advice: str | None) -> str:
    """As a sentence."""
    text = ADVICE[advice] if advice else ""
    return text and f"{text[0].upper()}{text[1:]}."


def finding(draft: Draft, step_ns: float, series: Series, subject: str) -> Finding:
    """Where no advice fits, none is given."""
    share, advice = min(draft.time_ns / step_ns, 1.0), advised(draft.advice)
    text = f"{sentence(draft, step_ns, subject)}. {advice}".rstrip()
    return Finding(
        *(draft.kind, draft.name, round(draft.time_ns), share, advice, text),
        *(draft.detail, series.run, series.tag),
    )
