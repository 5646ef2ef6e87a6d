"""Made-up profiles of a host that drives GPUs, whose every moment is known."""

from support.profiles import HOST, Made
from tfwire import analysis

US = 1000


class Gpus:
    """Steps of 1 ms, with times in microseconds from the start of one."""

    def __init__(self, fill, steps=6, length=lambda step: 1000, marks=True):
        self.made, self._lines, self._id, self._at = Made(), {}, 0, 0
        for self.step in range(steps):
            if marks:
                self.host("train", 0, length(self.step), step_num=self.step, _r=1)
            fill(self)
            self._at += length(self.step)

    def _add(self, plane, line, name, start, length, /, **stats):
        if (plane, line) not in self._lines:
            self._lines[plane, line] = self.made.line(plane, line)
        self._lines[plane, line](name, (self._at + start) * US, length * US, **stats)

    def host(self, name, start, length, thread="python", **stats):
        self._add(HOST, thread, name, start, length, **stats)

    def kernel(self, name, start, length, gpu=0, stream=1, launch=(1, 1), copy=False, **stats):
        self._id += 1
        self.host("cuLaunchKernel", *launch, correlation_id=self._id)
        details = {"memcpy_details" if copy else "kernel_details": "x", "correlation_id": self._id}
        details |= stats
        self._add(f"/device:GPU:{gpu}", f"Stream #{stream}", name, start, length, **details)

    def layers(self, start, length, **where):
        for index in range(5):
            self.kernel(f"layer{index}", start + index * length / 5, length / 5, **where)

    def found(self):
        return found(self.made.data)


def found(source):
    return [(f.kind, f.name, round(f.time_ns / US)) for f in analysis.summary(source).findings]
