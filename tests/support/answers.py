"""Every answer about a source, in a form that can be compared, and random sources to ask about."""

import dataclasses
import hashlib
import io
import itertools
import json
import random
import warnings

import tfwire
from support.made_up import CPU, EPOCH_US, GPU, node, stats
from support.profiles import HOST, Made
from tfwire import analysis


def _drawn(source, **selection):
    """Events may come in any order, and have any ids."""
    analysis.timeline(source, file := io.BytesIO(), **selection)
    events, names = json.loads(file.getvalue())["traceEvents"], {}
    for event in (event for event in events if event["ph"] == "M"):
        names[event["pid"], event.get("tid")] = event["args"]["name"]
    for event in events:
        thread = names.get((event["pid"], event.get("tid")), event.get("tid"))
        event |= {"pid": names[event["pid"], None], "tid": thread, "id": 0, "bind_id": 0}
    return hashlib.sha256("".join(sorted(map(repr, events))).encode()).hexdigest()


def answers(source, **selection):
    questions = {
        "summary": analysis.summary,
        "scopes": lambda *given, **more: analysis.summary(*given, by="scope", **more).top,
        "memory": analysis.memory,
        "efficiency": analysis.efficiency,
        "path": analysis.critical_path,
        "timeline": _drawn,
    }
    found = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, ask in questions.items():
            try:
                result = ask(source, **selection)
            except tfwire.Error:
                result = None
            found[name] = dataclasses.asdict(result) if dataclasses.is_dataclass(result) else result
    return found


def some_of(path):
    """A source, or for a large one its first steps, since the pure back end is slow."""
    is_large = path.is_dir() or path.stat().st_size > 50_000
    return list(itertools.islice(tfwire.read(path), 2)) if is_large else path


def random_profile(seed):
    """Spans of every role that overlap in any way, with launches, kernels and memory events."""
    rng, made = random.Random(seed), Made()
    threads = [made.line(HOST, name) for name in ("python", "other", "tf_data_private", "tf_pool")]
    streams = [made.line(f"/device:GPU:{n // 2}", f"Stream #{n}") for n in range(3)]
    spans = [
        *("$a.py:1 main", "$a.py:9 load_batch", "$b.py:2 helper", "save", "next_batch"),
        *("PjitFunction(f)", "PjitFunction(g)", "backend_compile", "cuStreamSynchronize"),
        *("Iterator::Map", "Iterator::Map::Read", "IteratorGetNextOp::DoCompute", "Pool::Run"),
    ]

    def times(longest):
        return rng.randrange(0, 4_000_000, 500), int(longest ** rng.random())

    for step in range(4):
        threads[0]("train", step * 1_000_000, rng.randrange(500_000, 10**6), step_num=step, _r=1)
    for _ in range(rng.randrange(120)):
        rng.choice(threads)(rng.choice(spans), *times(2_500_000))
    for id in range(rng.randrange(60)):
        start, length = times(300_000)
        rng.choice(threads[:2])("cuLaunchKernel", start, 3000, correlation_id=id)
        name = rng.choice(["gemm", "add", "ncclAllReduce", "MemcpyH2D"])
        facts = {} if name == "MemcpyH2D" else {"kernel_details": "x", "hlo_module": "jit_f"}
        delay = int(200_000 ** rng.random())
        rng.choice(streams)(name, start + delay, length, correlation_id=id, **facts)
    for _ in range(rng.randrange(30)):
        sizes = {"allocation_bytes": rng.choice([0, 8, 64]), "bytes_allocated": rng.randrange(999)}
        threads[1](
            rng.choice(["MemoryAllocation", "MemoryDeallocation"]),
            times(1)[0],
            allocator_name=rng.choice("ab"),
            tf_op=rng.choice("xyz"),
            **sizes | ({"addr": rng.randrange(5)} if seed % 2 else {}),
        )
    return made.data


def random_steps(seed):
    """Nodes that name each other on several devices, some of them with impossible times."""
    rng = random.Random(seed)
    ops = ["MatMul", "Add", "_Recv", "IteratorGetNext", "CollectiveReduce", "While", "PyFunc"]

    def name():
        return f"scope{rng.randrange(3)}/n{rng.randrange(6)}"

    def row(at, label=None):
        inputs = [name() + rng.choice(["", ":1", "/_2", "_S3"]) for _ in range(rng.randrange(3))]
        own = node(
            name(), at + rng.randrange(900), int(500 ** rng.random()) - 1, inputs, rng.choice(ops)
        )
        records = [
            {
                "alloc_micros": EPOCH_US + at + rng.randrange(9),
                "alloc_bytes": rng.randrange(-50, 99),
            }
            for _ in range(rng.randrange(3))
        ]
        own["memory"] = [{"allocator_name": rng.choice("ab"), "allocation_records": records}]
        own["scheduled_micros"] = own["all_start_micros"] - rng.randrange(50)
        if rng.random() < 0.03:
            field = rng.choice(["all_start_micros", "all_end_rel_micros"])
            own[field] = rng.choice([0, -1, 77, 2**62, -(2**62), 9 * 10**15, 10**12])
        return own | (label(own["node_name"]) if label else {})

    def step(at):
        def rows(label=None):
            return [row(at, label) for _ in range(rng.randrange(25))]

        arrivals = rows(
            lambda n: {"node_name": "RecvTensor", "timeline_label": f"[8B] edge_1_{n} from a"}
        )
        others = {CPU.replace("task:0", "task:1"): rows()}
        if seed % 2:
            kernels = rows(lambda n: {"node_name": f"{n}:Op", "timeline_label": ""})
            others |= {GPU: rows(), "/device:GPU:0/stream:1": kernels}
        return stats(*rows(), *arrivals[:3], others=others)

    return [step(1500 * number) for number in range(rng.randrange(1, 7))]
