"""The receiver's status codes, as in blob_status.h and blob_release.h, and their words."""

from enum import IntEnum

_FIRMWARE = "Correct the firmware's blob_config"
_BANKS = "aligned banks, where a bank is 4 KiB or the area's largest sector"
_SEND_AGAIN = "Send the update again"
_UPDATE_FIRMWARE = "Update the firmware, or send a model that suits it"


class StatusCode(IntEnum):
    """Each member's `words` say what happened and what to do."""

    words: str

    def __new__(cls, code: int, cause: str = "", advice: str = "") -> "StatusCode":
        member = int.__new__(cls, code)
        member._value_ = code
        member.words = f"{cause} (code {code})." + (f" {advice}." if advice else "")
        return member

    OK = 0, "done"
    FOREIGN = 1, "the update does not start with a release", "Export it with `--format update`"
    NEWER = 2, "the release is of a newer format than the device reads", "Update its firmware"
    DAMAGED = 3, "the release is damaged", "Sign it again"
    UNSIGNED = 4, "the device takes only signed releases", "Sign with its key: `--key NAME.pem`"
    KEY = 5, "the release is signed by a key that the device does not trust", "Use one that it does"
    SIGNATURE = 6, "the release's signature is wrong", "Sign it again"
    CRYPTO = 7, "the device's cryptography failed", "Check the firmware's crypto adapter"
    PRODUCT = 8, "the release is for another product", "Sign it for the device's product"
    PARTITION = 9, "the device has no partition of that name", "`blob-agent status` lists them"
    UNKNOWN_NEED = 10, "the release has a need that the device does not know", "Update its firmware"
    FORMAT = 11, "the firmware runs another model format", _UPDATE_FIRMWARE
    ACCELERATOR = 12, "the model is compiled for another accelerator", _UPDATE_FIRMWARE
    INTERFACE = 13, "the model's interface id is not the application's", _UPDATE_FIRMWARE
    IO = (
        14,
        "the model's inputs and outputs are not those that the application expects",
        _UPDATE_FIRMWARE,
    )
    GRAPH = (
        15,
        "the weights do not fit the graph that is compiled into the firmware",
        _UPDATE_FIRMWARE,
    )
    QUANTIZATION = (
        16,
        "the model's quantization is not that of the compiled-in graph",
        _UPDATE_FIRMWARE,
    )
    OPERATOR = 17, "the firmware lacks an operator that the model uses", _UPDATE_FIRMWARE
    ARENA = 18, "the model needs a larger arena than the firmware has", _UPDATE_FIRMWARE
    BUSY = 32, "the device is working"
    NEED_INPUT = 33, "the device waits for the rest of the update"
    CONFIG = 40, "a pointer or callback is NULL, or there are not 1 to 256 partitions", _FIRMWARE
    GEOMETRY = (
        41,
        "a sector must be a power of two from 128 bytes, and the write unit a power of two up to "
        "512 bytes and up to a sector",
        _FIRMWARE,
    )
    BUFFER = 42, "the receiver's buffer is under 64 bytes or under two write units", _FIRMWARE
    ALIGNMENT = 43, "an area does not start and end at the edge of a sector", _FIRMWARE
    OVERLAP = 44, "two areas of flash overlap", _FIRMWARE
    AREA_SIZE = 45, "a slot or the staging area is missing, or too small for a release", _FIRMWARE
    RANGE = 46, "the device has no such partition or bytes", "`blob-agent status` shows what it has"
    FORBIDDEN = 47, "the firmware does not allow that read", "Set BLOB_ALLOW_READ or _PULL in it"
    NO_MODEL = 48, "the partition has no model", "Flash one first"
    NO_PENDING = 49, "no model is pending", "Send an update first"
    NO_TRIAL = 50, "no model is on trial", "Activate one first"
    NO_LOCAL = 51, "the device has saved no trained weights", "Try after it has trained"
    IN_TRIAL = 60, "a model is on trial", "Wait until the application confirms or reverts it"
    HELD = 61, "the application holds the slot to be written", "It must call blob_let_go first"
    APPLYING = 62, "the device is finishing an earlier update", "Try again when it has"
    SEQUENCE = 63, "the release's sequence number is too low", "Sign above the device's floor"
    RETIRED = 64, "the release is signed by a retired key", "Sign with the device's other key"
    RETIRE = 65, "only the device's second key can retire, and only its first", "Check both keys"
    TOO_LARGE = 66, "the data does not fit its area of flash", "Use a smaller model"
    STAGING = 67, "the patch does not fit the staging area", "Shrink it with `blobtool fit`"
    PROFILE = 68, "the patch does not suit the device's one slot", "Make it for the device's window"
    BASE = 69, "the patch is for a model that the device does not run", "Send a full image"
    MISMATCH = 70, "the patch makes another blob than the release names", "Export the update again"
    NOT_PATCH = 71, "what follows the release is not a patch", "Export the update again"
    CODEC = (
        72,
        "the update is encrypted or of a newer format, and the device cannot read it",
        "Check `blob-agent status`",
    )
    STATE_NEWER = 73, "newer firmware wrote the device's state", "Install that firmware again"
    NOT_ENCRYPTED = 74, "the device takes only encrypted updates", "Add `--encrypt NAME.key`"
    ENCRYPTION_KEY = 75, "the update is encrypted for another key", "Use the device's own key"
    PATCH = 80, "the patch is damaged", _SEND_AGAIN
    HASH = 81, "the bytes in flash do not have the release's hash", _SEND_AGAIN
    READ = 82, "the device could not read its flash", _SEND_AGAIN
    WRITE = (
        83,
        "the device could not write its flash",
        "Check the firmware's flash callbacks and sizes. If they are right, the chip may be worn",
    )
    INTERRUPTED = 84, "another partition's update interrupted this one", _SEND_AGAIN
    DECRYPT = 85, "a piece of the encrypted update is damaged or forged", _SEND_AGAIN
    NOT_CONFIRMED = (
        90,
        "the device restarted before the application confirmed the model",
        "Check that the model does not crash it, and that it calls blob_confirm",
    )
    SELF_TEST = 91, "the model failed its self-test on the device", "Check its probe and kernels"
    REJECTED = 92, "the application rejected the model", "See the firmware's log for why"
    ALLOCATION = (
        93,
        "the runtime could not allocate the model's tensors on the device",
        "Enlarge the tensor arena; `blobtool check` estimates how much it needs",
    )
    NAME = (
        100,
        "the product's name must have 1 to 32 bytes, and each partition its own of 1 to 16",
        _FIRMWARE,
    )
    UNSIGNED_WITH_KEYS = 101, "BLOB_ALLOW_UNSIGNED is set on a device that has keys", _FIRMWARE
    COMPILED_OUT = 102, "the configuration uses a feature whose BLOB_WITH_ macro is 0", _FIRMWARE
    ADDRESS = 103, "the flash's `address` is not a multiple of 128", _FIRMWARE
    OUTSIDE = 104, "an area ends past the `size` of its flash", _FIRMWARE
    BUILTIN = 105, "the built-in model needs both a size and a 16-byte aligned pointer", _FIRMWARE
    STATE_AREA = 106, f"the state area must be three or more {_BANKS}", _FIRMWARE
    LOCAL_AREA = 107, "the local area must be two equal halves of whole sectors", _FIRMWARE
    SCRATCH_AREA = (
        108,
        f"with one slot, scratch must be two or more {_BANKS}, and no sector of the slot may "
        "cross a multiple of that bank",
        _FIRMWARE,
    )


def describe_status(code: int) -> str:
    """One line for a status code: the cause, the number, and what to do."""
    try:
        return StatusCode(code).words
    except ValueError:
        return f"the device gave a status that is unknown here (code {code}). Upgrade blobtool."
