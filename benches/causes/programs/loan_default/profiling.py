"""A Keras callback that profiles the steps after the warm-up."""

import bench
import jax
import keras


class Profile(keras.callbacks.Callback):
    def __init__(self, logdir: str) -> None:
        super().__init__()
        self.logdir, self.watch = logdir, bench.Stopwatch(logdir)

    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        self.loss = float(logs["loss"])
        if batch == bench.WARMUP - 1:
            jax.profiler.start_trace(self.logdir)
            self.watch.start()
        if batch == bench.WARMUP + bench.STEPS - 1:
            self.watch.stop()
            jax.profiler.stop_trace()
            self.watch.save()
