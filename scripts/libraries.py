"""Writes the table by which a Python frame is known to be a library's.

    python scripts/libraries.py    # downloads the newest wheels; or give a folder that has them

A profile names a frame's file without its folder. So the table has the name of each file and, where
a user's own file may well have that name too, its functions with their lines.
"""

from __future__ import annotations

import ast
import re
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

TABLE = Path(__file__).parents[1] / "python/tfwire/_formats/meaning/libraries.txt"
PACKAGES = [
    *("jax", "jaxlib", "flax", "optax", "keras", "numpy", "orbax-checkpoint", "grain", "pillow"),
    *("tensorflow-cpu", "torch", "pandas", "scipy", "etils", "absl-py", "tqdm", "tensorboard"),
    *("tensorboardX", "equinox", "dm-haiku", "chex", "datasets", "scikit-learn", "matplotlib"),
    *("optree", "h5py", "transformers", "clu", "jaxtyping"),
]
# A library's name, by the start of its files' paths. Of the largest, only what a loop calls counts.
LIBRARIES = {
    "JAX": r"jax/(?!.*(pallas|mosaic|sparse|jax2tf))|jaxlib/\w+\.py",
    "Flax": "flax/",
    "Optax": "optax/",
    "Keras": r"keras/src/(?!legacy|backend/(openvino|numpy|torch))",
    "NumPy": r"numpy/(_core|lib|linalg|fft|random)/",
    "Orbax": "orbax/",
    "Grain": "grain/",
    "Pillow": "PIL/",
    "tf.data": "tensorflow/python/data/",
    "TensorFlow": r"tensorflow/python/(eager|framework|ops|util|checkpoint|profiler|autograph)/",
    "PyTorch": r"torch/(utils/data/|optim/|nn/modules/module|\w+\.py)",
    "pandas": r"pandas/(core/(?!interchange|_numba)|io/(parsers|json|common))",
    "SciPy": r"scipy/(ndimage|signal|linalg|stats|spatial|fft|interpolate|sparse)/",
    "etils": "etils/e(path|py)/",
    "Abseil": "absl/(app|logging)",
    "tqdm": r"tqdm/(std|utils|_monitor|notebook|asyncio)\.py",
    "TensorBoard": r"tensorboard/summary/|tensorboardX/\w+\.py",
    "Equinox": "equinox/",
    "Haiku": "haiku/",
    "Chex": "chex/",
    "Datasets": r"datasets/(\w+\.py|formatting|features)",
    "scikit-learn": r"sklearn/(metrics|utils|preprocessing)/",
    "Matplotlib": r"matplotlib/(\w+\.py|axes/|backends/backend_agg)",
    "optree": "optree/",
    "h5py": "h5py/_hl/",
    "Transformers": r"transformers/(tokenization|image_|data/data_collator|utils/generic)",
    "CLU": "clu/",
    "jaxtyping": "jaxtyping/",
    "Python": r"stdlib/(\w+\.py|asyncio|concurrent|multiprocessing|json|logging|re/|collections"
    r"|xml/etree/Element|xml/dom/(minidom|expatbuilder)|sqlite3/dbapi2|urllib/(parse|request))",
}
UNCALLED = re.compile(r"test|example|benchmark|/(tools|applications|datasets|experimental|v1)/")
# A file whose name is any one word, or is made of these words, may be a user's.
WORDS = """
    activation activations agent app args attention audio aug augment augmentation base batch
    batches batching bench buffer cache callback callbacks checkpoint checkpointing checkpoints cnn
    code collate common config conv core data dataloader dataset datasets debug decode decoder
    decoding ema embed embedding encoder encoding engine env eval evaluate evaluation experiment
    export feature features filter fit function functions generate generation generator graph helper
    helpers history hooks image images inference input inputs io layer layers lib linear lm load
    loader loaders loading log logger logging loop loops lora loss losses lstm main masking metric
    metrics misc mix mlp model models module modules monitor net network networks nn normalization
    ops optim optimizer optimizers packing padding parse parser pipeline plot predict prefetch
    preprocess preprocessing process processing profile reader record records regression repeat
    report request resnet rnn run runner sample sampler samplers sampling save saving schedule
    search sgd shuffle source sources state stats step storage stream streaming summary task tasks
    text token tokenize tokenizer tracking train trainer training transform transformer transforms
    update util utils validation video visualization worker writer
"""


def sources(wheels: Path) -> Iterator[tuple[str, bytes]]:
    """Each Python file's path and text."""
    for wheel in sorted(wheels.glob("*.whl")):
        with zipfile.ZipFile(wheel) as files:
            yield from ((n, files.read(n)) for n in files.namelist() if n.endswith(".py"))
    root = Path(sysconfig.get_path("stdlib"))
    for path in (*root.glob("*.py"), *root.glob("*/*.py"), *root.glob("[cx]*/*/*.py")):
        yield f"stdlib/{path.relative_to(root).as_posix()}", path.read_bytes()


def functions(text: bytes) -> Iterator[str]:
    """Each function with its line, which is that of its first decorator."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            yield f"{node.name}:{min(each.lineno for each in (node, *node.decorator_list))}"


def write(wheels: Path) -> None:
    """A line has a file's stem, its library, and any functions."""
    found, words = defaultdict[tuple[str, str], set[str]](set), set(WORDS.split())
    for path, text in sources(wheels):
        library = next((name for name, start in LIBRARIES.items() if re.match(start, path)), None)
        if library and not UNCALLED.search(path):
            stem = PurePosixPath(path).stem
            is_common = (stem.isalpha() and stem.islower()) or words.issuperset(stem.split("_"))
            own = set(functions(text)) if is_common else set()
            if own or not is_common:
                found[stem, library] |= own
    TABLE.write_text("".join(" ".join([*key, *sorted(found[key])]) + "\n" for key in sorted(found)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if not sys.argv[1:]:
            download = [sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder]
            subprocess.run([*download, *PACKAGES], check=True)
        write(Path(sys.argv[-1] if sys.argv[1:] else folder))
