"""Host work on other threads. It takes Python's lock, and the cores of ops that run on the CPU."""

from __future__ import annotations

from array import array

from tfwire._engine.recording import Frame
from tfwire._schema.rows import KERNEL, Role, mask
from tfwire._structs import NamedTuple
from tfwire.analysis._model.account import Account
from tfwire.analysis._model.causes import Cause
from tfwire.analysis._model.model import Model
from tfwire.analysis._model.numbers import largest, summed
from tfwire.analysis._model.store import Query
from tfwire.analysis._summary.findings.places import titled
from tfwire.analysis._summary.findings.shares import DOUBTFUL
from tfwire.analysis._summary.findings.wording import Draft, quoted

_CODE = mask(Role.PYTHON, Role.PIPELINE, Role.PIPELINE_OP)
# A thread that runs for this share of the step has little rest.
_NO_REST = 0.75


class Rival(NamedTuple):
    """Its time in the mean step, over all threads, and the function or op that has the most."""

    time_ns: float = 0
    name: str = ""
    words: str = ""
    frame: Frame | None = None


def _function(model: Model, account: Account, query: Query, time: float) -> Rival:
    """The user's function that is the shortest of those that could hold half of the time."""
    legend, code = model.legend, account.ledger.judge.code
    ran = model.store.totals(query._replace(roles=mask(Role.PYTHON))).label
    frames = {id: code.frame(legend[id].name, Role.PYTHON, 0, None) for id in ran}
    keys = array("i", [-1]) * len(legend)
    for id, frame in frames.items():
        keys[id] = -1 if frame.library or frame.is_anonymous else id
    spans = model.store.totals(query._replace(labels=keys), "busy")
    held = [(t / account.count, frames[id]) for id, t in zip(spans.label, spans.time, strict=True)]
    least = min(time, account.step_ns) / 2
    fitting = ((own, frame.key, frame) for own, frame in held if least <= own <= 1.5 * time)
    best = min(fitting, key=lambda each: each[:2], default=None)
    return Rival(time, best[2].name, titled(best[2]), best[2]) if best else Rival(time)


def rival(model: Model, account: Account) -> Rival:
    """It has a name only if it is notable."""
    has_kernels = any(sort.kind == KERNEL for sort in model.legend.sorts)
    return Rival() if has_kernels else _beside(model, account)


def starved(model: Model, account: Account, causes: list[Cause]) -> tuple[list[Cause], list[Draft]]:
    """The causes that a busy thread explains, and their one finding.

    A built-in that lets go of Python's lock, as `print` does, has to wait to get it back.
    """
    leads = [(cause, cause.profile.lead()) for cause in causes if cause.sort == "code"]
    waits = [(cause, lead) for cause, lead in leads if lead and lead.library and not lead.file]
    if not waits or (busy := _beside(model, account)).time_ns < _NO_REST * account.step_ns:
        return [], []
    if not busy.frame or any(f.key == busy.frame.key for b in account.costs for f in b.stack):
        return [], []
    calls = " and ".join(titled(lead) for _, lead in waits)
    where = f"is spent in {calls}, with no op running, while another thread is busy in "
    where += f"{busy.words}. Only one thread can run Python at a time"
    time = sum(cause.profile.cost for cause, _ in waits)
    return [cause for cause, _ in waits], [Draft("host", busy.name, time, where, "lock")]


def _beside(model: Model, account: Account) -> Rival:
    legend, sorts = model.legend, model.legend.sorts
    if not model.steps.habits(account.at[0]).is_continuous:
        return Rival()
    query = Query(dict.fromkeys(account.at, 0), "label", roles=_CODE)
    found = model.store.totals(query)
    # Only a call that takes a real part of the time is worth a look at its name.
    slight = account.step_ns * account.count / 100
    times = {
        id: time / account.count
        for id, time in zip(found.label, found.time, strict=True)
        if time < slight or not legend[id].may_sleep
    }
    in_gaps = sum(cost for own, cost in account.costs.items() if own.why in ("code", "input"))
    time = max(sum(times.values()) - in_gaps, 0)
    if time < DOUBTFUL * account.step_ns:
        return Rival(time)
    if sum(own for id, own in times.items() if sorts[id].roles[0] == Role.PYTHON) * 2 >= time:
        return _function(model, account, query, time)
    ops = {id: own for id, own in times.items() if legend[id].is_pipelines_op}
    if sum(ops.values()) * 2 < time:
        # The executor's own time is not told by stage, but a busy stage has some of its own too.
        spent = zip(found.label, found.time, strict=True)
        ops = {id: own for id, own in spent if legend.is_working_stage(legend[id].name)}
    if not ops:
        return Rival(time)
    name = largest(summed((legend[id].name for id in ops), ops.values()))
    return Rival(time, name, f"the input pipeline, most of all {quoted(name)}")
