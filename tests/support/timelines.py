"""Chrome traces laid out as TensorFlow's timeline.py lays them out."""

import json


def events_of(step):
    """`tests/test_interop.py` holds this to the real thing."""
    processes = ["Allocators"]
    for device in step.dev_stats:
        processes += [f"{device.device} Compute", f"{device.device} Tensors"]
    pids = {name: pid for pid, name in enumerate(processes)}
    events = [
        {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}}
        for pid, name in enumerate(processes)
    ]
    for device in step.dev_stats:
        for row in device.node_stats:
            details = _details(device.device, row.node_name, row.timeline_label)
            place = {"pid": pids[f"{device.device} Compute"], "tid": 0}
            times = {"ts": row.all_start_micros, "dur": row.all_end_rel_micros}
            events.append(
                {"ph": "X", "cat": "Op", "name": details["op"], **place, **times, "args": details}
            )
    return events


def _details(device, name, label):
    if "/stream:" in device or "/memcpy" in device:
        annotation, is_closed, _ = label.partition("@@")[2].partition("#")
        name, op, *_ = [*(annotation if is_closed else name).split(":"), "unknown"]
        return {"name": name, "op": op}
    if name == "RecvTensor" or " = " not in label:
        return {"name": name, "op": name if name == "RecvTensor" else "unknown"}
    op, _, inputs = label.partition(" = ")[2].removesuffix(")").partition("(")
    listed = inputs.split(", ") if inputs else []
    return {"name": name, "op": op} | {f"input{n}": each for n, each in enumerate(listed)}


def document(events):
    return json.dumps({"traceEvents": events}, indent=4).encode()


def timeline(*steps):
    """Several steps are merged in the usual way: by adding each later event that has a time."""
    first, *later = map(events_of, steps)
    return document(first + [event for events in later for event in events if "ts" in event])
