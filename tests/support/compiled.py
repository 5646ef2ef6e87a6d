"""Made-up profiles of compiled programs, whose shapes, costs and times are known."""

from support.files import field, varint
from support.profiles import GPU, HOST, Made

TYPES = {"f64": 12, "f32": 11, "bf16": 16, "u8": 6}
US = 1000
# An A100: 108 cores at 1.41 GHz, which do 312 TFLOP/s in bf16 and half of that in TF32.
A100 = {"core_count": 108, "clock_rate": 1_410_000, "memory_bandwidth": 2 * 10**12}
A100 |= {"compute_cap_major": 8, "compute_cap_minor": 0}
BF16_PEAK = 108 * 1.41e9 * 2048


def number(field_number, value):
    return varint(field_number << 3) + varint(value)


def numbers(field_number, values):
    return field(field_number, b"".join(map(varint, values)))


def shape(dtype, *dimensions):
    return number(2, TYPES[dtype]) + numbers(3, dimensions)


def with_scratch(result):
    return number(2, 13) + field(4, result) + field(4, shape("u8", 1 << 20))


class Module:
    """One computation. Each instruction has a buffer, which its only user frees."""

    def __init__(self):
        self.names, self._parts, self._buffers, self._events = [], [], [], []
        self._frames = b""

    def add(self, name, opcode, result, operands=(), more=b"", size=0, scope="", frame=0):
        self.names.append(name)
        id = len(self.names)
        own = field(1, name.encode()) + field(2, opcode.encode()) + field(3, result)
        source = number(15, frame) if frame else field(3, b"model.py")
        own += field(7, field(2, f"jit(step)/{scope or name}".encode()) + source)
        self._parts.append(field(2, own + number(35, id) + numbers(36, operands) + more))
        self._buffers.append(number(1, id) + number(2, size) + field(3, number(4, id)))
        self._events += [(0, id), *((1, operand) for operand in operands)]
        return id

    def stack(self, *calls):
        """The module's one stack, of files and functions. Gives the last, which is innermost."""
        for at, (file, function) in enumerate(calls, 1):
            self._frames += field(1, file.encode()) + field(2, function.encode())
            self._frames += field(3, number(1, at) + number(2, at) + number(3, at))
            self._frames += field(4, number(1, at) + number(2, at - 1))
        return len(calls)

    def gemm(self, name, dtype, rows, inner, columns):
        left = self.add(f"{name}.a", "parameter", shape(dtype, rows, inner))
        right = self.add(f"{name}.b", "parameter", shape(dtype, inner, columns))
        axes = '{"dot_dimension_numbers":{"lhs_contracting_dimensions":["1"]}}'
        more = field(28, b"__cublas$gemm") + field(
            43, b'{"gemm_backend_config":%b}' % axes.encode()
        )
        result = with_scratch(shape(dtype, rows, columns))
        return self.add(
            name, "custom-call", result, (left, right), more, scope=f"{name}/dot_general"
        )

    @property
    def proto(self):
        module = (
            field(3, b"".join(self._parts) + number(5, 1)) + number(6, 1) + field(17, self._frames)
        )
        members = b"".join(field(9, number(1, id)) for id in range(1, len(self.names) + 1))
        trace = b"".join(field(1, number(1, kind) + number(2, id)) for kind, id in self._events)
        buffers = b"".join(field(1, each) for each in self._buffers)
        return field(1, module) + field(3, buffers + field(3, members) + field(4, trace))


def on_gpu(proto, kernels, steps=4, start=0, chip=A100):
    """`kernels` gives a step's: each one's instruction, name and microseconds, back to back."""
    made, at, id = Made(), start * US, 0
    made.plane(GPU, **chip)
    made.program("jit_step", 7, proto)
    host, stream = made.line(HOST, "python"), made.line(GPU, "Stream #1")
    for step in range(steps):
        own = kernels(step)
        length = sum(time for _, _, time in own) * US
        host("train", at, length, step_num=step, _r=1)
        for instruction, name, time in own:
            host("cuLaunchKernel", at, 0, correlation_id=(id := id + 1))
            facts = {"hlo_op": instruction, "hlo_module": "jit_step", "program_id": 7}
            stream(name, at, time * US, kernel_details="x", correlation_id=id, **facts)
            at += time * US
    return made.data
