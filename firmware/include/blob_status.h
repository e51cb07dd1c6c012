/* What the receiver's calls return, and what it tells a host. The numbers never change. */
#ifndef BLOB_STATUS_H
#define BLOB_STATUS_H

/* A value below, or from 1 to 31 a blob_release_status: why a release was refused. */
typedef int blob_status;

enum {
    BLOB_OK = 0,
    BLOB_BUSY = 32,
    BLOB_NEED_INPUT = 33,

    /* The firmware's configuration, or its call. */
    BLOB_E_CONFIG = 40,    /* a NULL pointer or callback, or not 1 to 256 partitions */
    BLOB_E_GEOMETRY = 41,  /* an impossible write unit or sector size */
    BLOB_E_BUFFER = 42,    /* under 64 bytes, or under two write units */
    BLOB_E_ALIGNMENT = 43, /* an area is not whole sectors */
    BLOB_E_OVERLAP = 44,
    BLOB_E_AREA_SIZE = 45, /* a slot, or one slot's staging, is missing or too small */
    BLOB_E_RANGE = 46,     /* no such partition, or bytes past the end */
    BLOB_E_FORBIDDEN = 47, /* config->allow does not permit it */
    BLOB_E_NO_MODEL = 48,
    BLOB_E_NO_PENDING = 49,
    BLOB_E_NO_TRIAL = 50,
    BLOB_E_NO_LOCAL = 51,

    /* Refusals. Flash is as it was. */
    BLOB_E_IN_TRIAL = 60,
    BLOB_E_HELD = 61,     /* the application holds the slot that would be written */
    BLOB_E_APPLYING = 62, /* a one-slot update is being finished */
    BLOB_E_SEQUENCE = 63, /* below the floor, or at it with another hash */
    BLOB_E_RETIRED = 64,  /* signed by a retired key */
    BLOB_E_RETIRE = 65,   /* only the second key can retire a key, and only the first */
    BLOB_E_TOO_LARGE = 66,
    BLOB_E_STAGING = 67,  /* the patch does not fit the staging area */
    BLOB_E_PROFILE = 68,  /* the patch's window does not suit one slot */
    BLOB_E_BASE = 69,     /* the patch is for a base that the device does not run */
    BLOB_E_MISMATCH = 70, /* the patch's result is not the release's blob */
    BLOB_E_NOT_PATCH = 71,
    BLOB_E_CODEC = 72,          /* of a newer format, or encrypted and the device has no key */
    BLOB_E_STATE_NEWER = 73,    /* newer firmware wrote the partition's state */
    BLOB_E_NOT_ENCRYPTED = 74,  /* the device holds an encryption key, and the patch is plain */
    BLOB_E_ENCRYPTION_KEY = 75, /* encrypted for another key */

    /* Failures on the way. The running model is unharmed. */
    BLOB_E_PATCH = 80, /* the patch is damaged */
    BLOB_E_HASH = 81,  /* the bytes in flash do not have the release's hash */
    BLOB_E_READ = 82,
    BLOB_E_WRITE = 83,
    BLOB_E_INTERRUPTED = 84, /* blob_activate needed the decoder; begin again to resume */
    BLOB_E_DECRYPT = 85,     /* an encrypted piece is damaged or forged; begin again to resume */

    /* Why a model on trial was dropped. */
    BLOB_E_NOT_CONFIRMED = 90,
    BLOB_E_SELF_TEST = 91,
    BLOB_E_REJECTED = 92,
    BLOB_E_ALLOCATION = 93, /* the runtime could not allocate its tensors */

    /* More rules of the configuration. */
    BLOB_E_NAME = 100,               /* a name is empty, too long, or that of two partitions */
    BLOB_E_UNSIGNED_WITH_KEYS = 101, /* BLOB_ALLOW_UNSIGNED on a device that has keys */
    BLOB_E_COMPILED_OUT = 102,       /* it uses a feature whose BLOB_WITH_ macro is 0 */
    BLOB_E_ADDRESS = 103,            /* a flash's `address` is not a multiple of 128 */
    BLOB_E_OUTSIDE = 104,            /* an area ends past its flash's `size` */
    BLOB_E_BUILTIN = 105,            /* `builtin` is not 16-byte aligned, or it or its size is 0 */
    BLOB_E_STATE_AREA = 106,         /* not three or more aligned banks */
    BLOB_E_LOCAL_AREA = 107,         /* not two equal halves of whole sectors */
    BLOB_E_SCRATCH_AREA = 108        /* not two or more aligned banks that suit the one slot */
};

#endif
