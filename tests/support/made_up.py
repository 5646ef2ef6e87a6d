"""Traces whose contents are known by construction, and random messages."""

import struct

from support.google import StepStats, is_map

CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
GPU = "/job:localhost/replica:0/task:0/device:GPU:0"
EPOCH_US = 1_700_000_000_000_000
HOSTILE_NAMES = [
    "<script>window.owned=1</script><img src=x onerror=window.owned=1>",
    "</script><!--",
    "=1+1",
    "'; drop table nodes; --",
    "[bold]x[/bold]",
    "\x1b]0;owned\x07\x1b[31m\x9b2J\u202e",
    "$$x^2$$ {{7*7}} @name",
]


def node(name, start=0, duration=1, inputs=(), op="Op", **fields):
    """Times are in microseconds after `EPOCH_US`."""
    label = f"{name} = {op}({', '.join(inputs)})"
    times = {"all_start_micros": EPOCH_US + start, "all_end_rel_micros": duration}
    return (
        {"node_name": name, "timeline_label": label, "op_end_rel_micros": duration} | times | fields
    )


def stats(*nodes, device=CPU, others=None):
    devices = {device: nodes, **(others or {})}
    return StepStats(dev_stats=[{"device": d, "node_stats": rows} for d, rows in devices.items()])


def numbered(index, rows=1):
    """A step that `numbers` can recognise."""
    return stats(*(node(f"n{index}", 100 * index + row) for row in range(rows)))


def numbers(steps):
    return [int(step.stats.dev_stats[0].node_stats[0].node_name[1:]) for step in steps]


def random_scalar(rng, field):
    bits = {field.CPPTYPE_INT32: 31, field.CPPTYPE_INT64: 63, field.CPPTYPE_ENUM: 31}
    if field.enum_type and rng.random() < 0.8:
        return rng.choice(field.enum_type.values).number
    if field.cpp_type in bits:
        top = 1 << bits[field.cpp_type]
        return rng.choice([0, 1, -1, -top, top - 1, rng.randrange(top) >> rng.randrange(64)])
    if field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64):
        top = 1 << (32 if field.cpp_type == field.CPPTYPE_UINT32 else 64)
        return rng.choice([0, top - 1, rng.randrange(top) >> rng.randrange(64)])
    if field.type == field.TYPE_BOOL:
        return rng.random() < 0.5
    if field.type == field.TYPE_BYTES:
        return rng.randbytes(rng.randrange(6))
    if field.type == field.TYPE_STRING:
        return "".join(rng.choices("ab/:\"'\\\n\0\x7fé世😀", k=rng.choice([0, 1, 3, 20, 140])))
    single = struct.unpack(
        "<f", struct.pack("<f", rng.uniform(-9, 9) * 10.0 ** rng.randrange(-30, 30))
    )[0]
    return rng.choice([0.0, -0.0, 1.0, 0.1, float("inf"), single])


def random_key(rng, field):
    """Google's runtimes order other keys in different ways, so each integer map gets just one."""
    return rng.choice(["a", "b", "é"]) if field.type == field.TYPE_STRING else 7


def random_fields(rng, descriptor, depth=4):
    """Keyword arguments for a message."""

    def value(field):
        if field.message_type:
            return random_fields(rng, field.message_type, depth - 1) if depth else {}
        return random_scalar(rng, field)

    fields = {}
    for field in descriptor.fields:
        if rng.random() > min(0.7, 5 / len(descriptor.fields)):
            continue
        if is_map(field):
            keys, values = field.message_type.fields
            fields[field.name] = {random_key(rng, keys): value(values) for _ in range(2)}
        else:
            count = rng.randrange(3)
            fields[field.name] = (
                [value(field) for _ in range(count)] if field.is_repeated else value(field)
            )
    return fields


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, choice = rng.randrange(len(data) + 1), rng.randrange(5)
        if choice == 0:
            data[at : at + 1] = rng.randbytes(1)
        elif choice == 1 and at < len(data):
            data[at] ^= 1 << rng.randrange(8)
        elif choice == 2:
            data[at : at + 1] = rng.choice([b"\x80", b"\xff", b"\0", b"\x0a", b"\x62", b"\x12"])
        elif choice == 3:
            del data[at : at + rng.randrange(4)]
        else:
            data *= 2
    return bytes(data)
