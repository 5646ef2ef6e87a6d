"""Light-trap photographs, served by Grain."""

import io
from collections.abc import Iterator

import grain
import numpy as np
from PIL import Image
from scipy import ndimage

SIZE, SPECIES, BATCH = 32, 20, 32
Example = dict[str, np.ndarray]


class TrapPhotos:
    def __init__(self, originals: bool) -> None:
        self.pixels = np.random.default_rng(0).integers(
            256, size=(16, SIZE, SIZE, 3), dtype=np.uint8
        )
        self.files = [self.encode(p) for p in self.pixels] if originals else []

    @staticmethod
    def encode(pixels: np.ndarray) -> bytes:
        buffer = io.BytesIO()
        Image.fromarray(pixels).resize((768, 768)).save(buffer, "JPEG", quality=95)
        return buffer.getvalue()

    def open_photo(self, index: int) -> np.ndarray:
        return np.asarray(
            Image.open(io.BytesIO(self.files[index])).resize((SIZE, SIZE), Image.LANCZOS)
        )

    def __len__(self) -> int:
        return 4096

    def __getitem__(self, index: int) -> Example:
        slot = index % len(self.pixels)
        pixels = self.open_photo(slot) if self.files else self.pixels[slot]
        return {"image": pixels.astype(np.float32) / 255, "label": np.int32(index % SPECIES)}


def remove_speckle(example: Example) -> Example:
    return example | {"image": ndimage.median_filter(example["image"], size=(9, 9, 1))}


def batches(originals: bool, clean: bool) -> Iterator[Example]:
    dataset = grain.MapDataset.source(TrapPhotos(originals)).shuffle(seed=0).repeat()
    if clean:
        dataset = dataset.map(remove_speckle)
    options = grain.ReadOptions(num_threads=1, prefetch_buffer_size=2)
    return iter(dataset.batch(BATCH).to_iter_dataset(options))
