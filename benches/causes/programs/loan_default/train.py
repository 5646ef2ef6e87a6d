"""Estimate the risk that a loan defaults."""

from pathlib import Path

import bench
import keras
import numpy as np
import pandas as pd
from profiling import Profile

BATCH, FEATURES = 1024, 64
variant, logdir = bench.parse_args(
    "base", "large", "debug", "ledger", "ratios", "backup", "approval"
)
rng = np.random.default_rng(0)
loans = pd.DataFrame(rng.normal(size=(16 * BATCH, FEATURES)).astype(np.float32)).add_prefix("f")


def debt_ratio(row: pd.Series) -> float:
    return row.iloc[:8].sum() / (1 + row.iloc[8:16].abs().mean())


class Applications(keras.utils.PyDataset):
    def __init__(self) -> None:
        super().__init__()
        self.path = Path(logdir, "loans.csv")
        if variant == "ledger":
            loans.to_csv(self.path, index=False, float_format="%.6f")

    def __len__(self) -> int:
        return bench.WARMUP + bench.STEPS + 3

    def table(self) -> pd.DataFrame:
        return pd.read_csv(self.path, dtype=np.float32) if variant == "ledger" else loans

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        rows = self.table().sample(BATCH, random_state=index)
        if variant == "ratios":
            rows = rows.assign(f63=rows.apply(debt_ratio, axis=1))
        x = rows.to_numpy(np.float32)
        return x, (x[:, :1] > 1).astype(np.float32)


class ApprovalRate(keras.callbacks.Callback):
    def on_train_batch_end(self, batch: int, logs: dict) -> None:
        risk = self.model.predict(loans.to_numpy()[:4096], verbose=0)
        self.rate = float((risk < 0).mean())


def main() -> None:
    width = 704 if variant == "large" else 512
    hidden = [keras.layers.Dense(width, activation="gelu") for _ in range(3)]
    model = keras.Sequential([keras.Input((FEATURES,)), *hidden, keras.layers.Dense(1)])
    model.compile(
        "adam", keras.losses.BinaryCrossentropy(from_logits=True), run_eagerly=variant == "debug"
    )
    callbacks = []
    if variant == "backup":
        callbacks.append(keras.callbacks.ModelCheckpoint(Path(logdir, "risk.keras"), save_freq=1))
    if variant == "approval":
        callbacks.append(ApprovalRate())
    model.fit(Applications(), callbacks=[*callbacks, Profile(logdir)], shuffle=False, verbose=0)


if __name__ == "__main__":
    main()
