"""Names a file that holds no model of ours, with the next step."""

import re
from collections.abc import Sequence

from blobtool.blob.inputs.text import is_text
from blobtool.errors import BlobtoolError
from blobtool.text import decode_text

_RAW = "or ship it as it is with `blobtool pack --raw`"
_KERAS = "a Keras model. Convert it to .tflite with tf.lite.TFLiteConverter.from_keras_model"
_PYTORCH = (
    "a PyTorch or pickle file. Convert it to .tflite with litert-torch, or to .circle with TICO"
)
_SAVED_MODEL = "a TensorFlow model. Convert it to .tflite with tf.lite.TFLiteConverter"
_NUMPY = "NumPy data, not a model. Give a .tflite or .circle file"

_BINARY = [
    (rb"\x89HDF\r\n", _KERAS),
    (rb"\x80[\x02-\x05]", _PYTORCH),
    (rb"\x93NUMPY", _NUMPY),
    (rb"....ET\d\d", "an ExecuTorch program, which is not parsed. Use `blobtool pack --raw`"),
    (rb"EDL\d", "an ESP-DL model, which is not parsed. Use `blobtool pack --raw`"),
    (rb"\xb7P", "a patch, not a model. `blobtool apply OLD PATCH` makes the blob from it"),
    (rb"BREL", "a release or an update, not a model. Give the blob that it names"),
    (rb"GGUF", f"a GGUF model. Give a .tflite or .circle file, {_RAW}"),
    (rb'....\0\0\0\0\{"', f"a safetensors file, which has no graph. Export a .tflite, {_RAW}"),
    (rb"\x7fELF", f"a program or object file. Give the model that was compiled into it, {_RAW}"),
    (
        rb"\xad\x01\x01\x00",
        "a .wof or a training checkpoint, which has no graph. For a .wof, use `blobtool pack "
        "--graph`; for a checkpoint, `blobtool import-checkpoint`",
    ),
    (rb"\x08\x01\x12.{1,6}\x0a|\x0a.{1,3}\x0a.{1,200}\x12\x0bPlaceholder", _SAVED_MODEL),
    (
        rb"\x08[\x03-\x14][\x12\x1a\x22\x28\x32\x3a\x42]",
        f"an ONNX model. Convert it with onnx2tf or ONE's one-import-onnx, {_RAW}",
    ),
    (
        rb"\xfd7zXZ|BZh\d|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|.{257}ustar",
        "an archive. Extract it first",
    ),
]
_TEXT = [
    (
        r"version https://git-lfs",
        "a Git LFS pointer, not the model. Run `git lfs pull`, or download the raw file",
    ),
    (
        r"(?i)\s*(<!--.*?-->\s*)?(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)",
        "an HTML page, not the model. Download the raw file instead of the page about it",
    ),
    (
        r"(?s).*\bextern\b[^;]{0,200}\[[^;]{0,40}\][^;=]{0,80};",
        "a header that only declares the array. Give the .c or .cc file that defines it",
    ),
    (r"\s*[\[{]\s*\"", "JSON, not a model. Give a .tflite or .circle file"),
    (r"", "text without a model's array in it. Give a .tflite, a .circle or a C array of one"),
]


def refusal(data: bytes) -> BlobtoolError:
    if not data:
        return BlobtoolError("the file is empty. Export or copy the model again.")
    start = data[:4096]
    kinds = [what for pattern, what in _BINARY if re.match(pattern, start, re.DOTALL)]
    if not kinds and is_text(start):
        kinds = [what for pattern, what in _TEXT if re.match(pattern, decode_text(start))]
    unknown = f"not a .tflite, a .circle or a blob. Give one of those, {_RAW}"
    return BlobtoolError(f"this is {kinds[0] if kinds else unknown}.")


def archive_refusal(names: Sequence[str]) -> BlobtoolError:
    """For a zip or a folder without a model."""
    endings = {
        "model.weights.h5": _KERAS,
        "data.pkl": _PYTORCH,
        "saved_model.pb": _SAVED_MODEL,
        ".npy": _NUMPY,
    }
    for ending, what in endings.items():
        if any(name.endswith(ending) for name in names):
            return BlobtoolError(f"this is {what}.")
    return BlobtoolError("it holds no .tflite or .circle model. Give the model, or an nnpackage.")
