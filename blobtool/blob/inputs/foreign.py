"""Names a file that holds no model of ours, with the next step."""

import re
from collections.abc import Sequence

from blobtool.errors import BlobtoolError
from blobtool.model.flatbuffer import Bytes
from blobtool.text import decode_text

_MODELS = "a .tflite, .circle, .onnx or .pte file"
_RAW = "or ship it as it is with `blobtool pack --raw`"
_KERAS = "a Keras model. Convert it to .tflite with tf.lite.TFLiteConverter.from_keras_model"
_PYTORCH = (
    "a PyTorch or pickle file. Export it to ExecuTorch or ONNX, or convert it to .tflite with "
    "litert-torch or to .circle with TICO"
)
_SAVED_MODEL = "a TensorFlow model. Convert it to .tflite with tf.lite.TFLiteConverter"
_NUMPY = f"NumPy data, not a model. Give {_MODELS}"
GENERATED_CODE = (
    "the output of a code generator such as X-CUBE-AI or Edge Impulse's EON compiler, which holds "
    "weights but no model. Give the .tflite that it was generated from; in Edge Impulse, deploy "
    "with TensorFlow Lite in place of EON"
)

_UNREAD = [
    (rb"EDL\d", "an ESP-DL model"),
    (rb"....ORTM", "an ONNX Runtime .ort model"),
    (rb"....ET\d\d", "an ExecuTorch program of another schema version"),
]
_BINARY = [
    (rb"\x89HDF\r\n", _KERAS),
    (rb"\x80[\x02-\x05]", _PYTORCH),
    (rb"\x93NUMPY", _NUMPY),
    *(
        (start, f"{what}, which is not parsed. Use `blobtool pack --raw`")
        for start, what in _UNREAD
    ),
    (rb"\xb7P", "a patch, not a model. `blobtool apply OLD PATCH` makes the blob from it"),
    (rb"BREL", "a release or an update, not a model. Give the blob that it names"),
    (rb"GGUF", f"a GGUF model. Give {_MODELS}, {_RAW}"),
    (rb'....\0\0\0\0\{"', f"a safetensors file, which has no graph. Export a .tflite, {_RAW}"),
    (rb"\x7fELF", f"a program or object file. Give the model that was compiled into it, {_RAW}"),
    (
        rb"\xad\x01\x01\x00",
        "a .wof or a training checkpoint, which has no graph. For a .wof, use `blobtool pack "
        "--graph`; for a checkpoint, `blobtool import-checkpoint`",
    ),
    (rb"\x08\x01\x12.{1,6}\x0a|\x0a.{1,3}\x0a.{1,200}\x12\x0bPlaceholder", _SAVED_MODEL),
    (
        rb"\xfd7zXZ|BZh\d|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!|.{257}ustar",
        "an archive. Extract it first",
    ),
]
_STAND_INS = [
    (
        r"version https://git-lfs",
        "a Git LFS pointer, not the model. Run `git lfs pull`, or download the raw file",
    ),
    (
        r"(?i)\s*(<!--.*?-->\s*)?(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)",
        "an HTML page, not the model. Download the raw file instead of the page about it",
    ),
]
_TEXT = [
    *_STAND_INS,
    (
        r"(?s).*\bextern\b[^;]{0,200}\[[^;]{0,40}\][^;=]{0,80};",
        "a header that only declares the array. Give the .c or .cc file that defines it",
    ),
    (r"\s*[\[{]\s*\"", f"JSON, not a model. Give {_MODELS}"),
    (r"", f"text without a model's array in it. Give {_MODELS}, or a C array of one"),
]


_INCLUDED_FILE = re.compile(
    r"""(?:\bINCBIN\w{0,20}\s*\([^()"]{1,200}|\.incbin\s+\\?)"([^"\n]{1,300}?)\\?\"""", re.ASCII
)
_ESPHOME_MODEL = re.compile(r'"model"\s*:\s*"([^"\n]{1,300}\.tflite)"')
_GENERATED = re.compile(r"\b(?:ai_u(?:8|32|64)|AI_ALIGNED|STAI_ALIGNED|tensor_data\d+)\b")
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1b-\x1f]")


def is_text(data: bytes) -> bool:
    start = decode_text(data[:1024])
    return not _CONTROL.search(start.rstrip("\0")) and start.count("\ufffd") < 8


def unread_format(data: Bytes) -> str | None:
    """The name of a model format that can be shipped only raw."""
    return next((what for start, what in _UNREAD if re.match(start, data[:8], re.DOTALL)), None)


def stand_in(text: str) -> str | None:
    """What a download or a checkout has left in a model's place, if this text is such a thing."""
    return next((what for pattern, what in _STAND_INS if re.match(pattern, text)), None)


def source_without_model(source: str) -> str | None:
    """What this text is, if it points to its model or has been generated from one."""
    if found := _INCLUDED_FILE.search(source):
        return f"source that includes the model from another file, {found[1]}. Give that file"
    if found := _ESPHOME_MODEL.search(source):
        return f"a manifest for the model {found[1]}. Give that, and this file as --meta-file"
    return GENERATED_CODE if _GENERATED.search(source) else None


def refusal(data: bytes) -> BlobtoolError:
    if not data:
        return BlobtoolError("the file is empty. Export or copy the model again.")
    start = data[:4096]
    kinds = [what for pattern, what in _BINARY if re.match(pattern, start, re.DOTALL)]
    if not kinds and is_text(start):
        kinds = [what for pattern, what in _TEXT if re.match(pattern, decode_text(start))]
    unknown = f"not a model in a known format, and not a blob. Give {_MODELS}, {_RAW}"
    return BlobtoolError(f"this is {kinds[0] if kinds else unknown}.")


def archive_refusal(names: Sequence[str]) -> BlobtoolError:
    """For a zip or a folder without a model."""
    endings = {
        "model.weights.h5": _KERAS,
        "data.pkl": _PYTORCH,
        "saved_model.pb": _SAVED_MODEL,
        ".npy": _NUMPY,
        "_compiled.cpp": GENERATED_CODE,
        "_data_params.c": GENERATED_CODE,
    }
    for ending, what in endings.items():
        if any(name.endswith(ending) for name in names):
            return BlobtoolError(f"this is {what}.")
    return BlobtoolError(f"it holds no model. Give {_MODELS}, or an nnpackage.")
