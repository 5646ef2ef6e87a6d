"""Says where in the code some time went."""

from __future__ import annotations

from itertools import filterfalse

from tfwire._engine.recording import PYTHON, Frame
from tfwire._schema.rows import DRIVER, Role
from tfwire._structs import NamedTuple
from tfwire.analysis._model.blame import Stack
from tfwire.analysis._model.causes import Profile, entry
from tfwire.analysis._summary.findings.wording import quoted

# What a user writes, for each method that it calls.
_SPELLED = {
    **{f"__{name}__": f"{name}()" for name in ("float", "int", "bool", "str", "format", "repr")},
    "__index__": "int()",
    "_item": "item",
    "__array__": "numpy.asarray",
}
_PLUMBING = ("run", "wait", "join", "result", "wrap", "error_handler")


class Place(NamedTuple):
    """A finding's name and detail, and the words that follow "in"."""

    name: str
    detail: str | None
    words: str


def _line(frame: Frame) -> str | None:
    return f"{frame.file}:{frame.line}" if frame.file else None


def titled(frame: Frame) -> str:
    """The user's function with its line, or a library's with the library."""
    if frame.library not in (None, PYTHON):
        return f"{frame.library}'s {quoted(frame.name)}"
    if frame.library and frame.file and frame.file[0].isalpha():
        return quoted(f"{frame.file.removesuffix('.py')}.{frame.name}")
    return quoted(frame.name) + (
        f" ({line})" if (line := _line(frame)) and not frame.library else ""
    )


def _libraries(frames: Stack) -> list[Frame]:
    return [frame for frame in frames if frame.library not in (None, PYTHON, "JAX")]


def _says_what_it_does(frame: Frame) -> bool:
    return frame.is_aside and frame.name[:1].isalpha() and not frame.name.startswith(_PLUMBING)


def _doing(profile: Profile) -> Frame | None:
    return profile.deepest(lambda frames: filter(_says_what_it_does, _libraries(frames)))


def _called_from(profile: Profile) -> str:
    caller = profile.own(lambda frame: frame.file)
    return f", called from {titled(caller)}" if caller else ""


def _of_users(profile: Profile, lead: Frame) -> Place:
    function = profile.own(lambda frame: frame.file and frame.is_aside == lead.is_aside)
    inner = lead if lead.file else function or lead

    def before(frames: Stack) -> Stack:
        return frames[: next((at for at, f in enumerate(frames) if f.key == inner.key), 0)]

    def outermost(frames: Stack) -> list[Frame]:
        own = (f for f in before(frames) if f.file and f.is_aside and not f.library)
        return [frame for frame in own if not frame.is_anonymous][:1]

    words = titled(lead) + f", mostly in {titled(inner)}" * (inner != lead)
    if outer := profile.deepest(outermost) or (inner.is_anonymous and profile.own(_is_named)):
        words += f", under {titled(outer)}"
    if library := profile.deepest(lambda frames: _libraries(before(frames))[:1]):
        words += f", through {library.library}"
    if not lead.traits & DRIVER:
        words += ", on a thread that the loop waits for"
    if call := profile.deepest(lambda frames: [entry(frames)]):
        if call.name == "__getitem__":
            call = _doing(profile) or call
        words += f", {'which calls' if inner != lead else 'mostly in'} {titled(call)}"
    return Place(lead.name, inner.name if inner != lead else _line(lead), words)


def _is_named(frame: Frame) -> bool:
    return bool(frame.file) and not frame.is_anonymous


def _is_plumbing(frame: Frame) -> bool:
    is_named_so = frame.name.startswith(("<", *_PLUMBING)) or frame.name.endswith("wrapper")
    return bool(frame.library) and is_named_so


def _of_library(profile: Profile, lead: Frame, names_the_call: bool) -> Place:
    if lead.library == PYTHON:
        return Place(titled(lead).strip("`"), _line(lead), titled(lead) + _called_from(profile))
    words = titled(lead)
    if _is_plumbing(lead) or not (lead.is_aside or names_the_call or lead.library == "JAX"):
        # The library runs the loop, so its entry says little.
        words = f"{lead.library} itself"
        call = profile.deepest(lambda frames: [entry(tuple(filterfalse(_is_plumbing, frames)))])
        if call and call.library == lead.library and not call.name.startswith("_"):
            words += f", under {quoted(call.name)}"
    if (inner := _doing(profile)) and inner.name != lead.name:
        words += (
            f", mostly in {quoted(inner.name) if inner.library == lead.library else titled(inner)}"
        )
    elif (other := profile.deepest(_libraries)) and other.library != lead.library:
        words += f", and from there {other.library}"
    return Place(lead.library or "", lead.name, words + _called_from(profile))


def place(
    profile: Profile, names_the_call: bool = False, errand: Frame | None = None
) -> Place | None:
    """None if no frame holds most of the time. An `errand` comes before a library that it calls."""
    lead = profile.lead() or profile.own(lambda _: True)
    if errand and lead and lead.library and lead.is_aside:
        lead = errand
    if not lead and (library := profile.main(lambda own: _entry_library(own.path))):
        return Place(library, None, library)
    if names_the_call and lead and lead.library in ("JAX", PYTHON):
        lead = profile.own(lambda _: True)
    if lead and lead.library:
        return _of_library(profile, lead, names_the_call)
    return lead and _of_users(profile, lead)


def _entry_library(frames: Stack) -> str | None:
    return found.library if (found := entry(frames)) and found.library != PYTHON else None


def wait_place(profile: Profile) -> Place | None:
    """The call with which the user's code asked for a result, if it was the user's."""
    call = profile.deepest(lambda frames: [entry(frames)])
    if not call or not call.is_aside or call.library not in (PYTHON, "JAX", "TensorFlow", "NumPy"):
        return None
    name, caller = _SPELLED.get(call.name, call.name), profile.own(lambda frame: frame.file)
    return Place(
        name, caller and _line(caller), quoted(name) + (f" in {titled(caller)}" if caller else "")
    )


def is_blocked(profile: Profile) -> bool:
    """Whether the time is mostly a wait for another thread or process."""
    return (
        profile.share(lambda own: own.helper or any(f.role == Role.BLOCKED for f in own.stack[-1:]))
        >= 0.5
    )
