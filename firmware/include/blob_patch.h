/* The patch decoder: turns a base and a stream of patch bytes into the result.
 *
 * It uses no heap, globals or floating point, and treats the patch as untrusted. It does not
 * hash: the caller checks the base against header.base before, and the result against
 * header.result after. docs/formats/patch.md specifies the bytes.
 */
#ifndef BLOB_PATCH_H
#define BLOB_PATCH_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Define this as 1 on a device with an Ethos-U NPU. It adds codec 2, whose patches for models that
 * Vela compiled are several times smaller. No struct changes with it. */
#ifndef BLOB_WITH_ETHOS_U
#define BLOB_WITH_ETHOS_U 0
#endif

#define BLOB_PATCH_CODEC (BLOB_WITH_ETHOS_U ? 2 : 1) /* it reads every codec up to this one */
#define BLOB_PATCH_MEMORY 3072                       /* bytes of decoder state */
#define BLOB_PATCH_HEADER_MAX 160                    /* no header is longer */

typedef enum {
    BLOB_PATCH_DONE = 0,        /* the header, or the whole result, is complete */
    BLOB_PATCH_NEED_INPUT = 1,  /* all input was taken; call again with more */
    BLOB_PATCH_OUTPUT_FULL = 2, /* the output buffer is full; call again with room */
    BLOB_PATCH_PAUSED = 3,      /* codec 2 only: input and room may be left; call again */
    BLOB_PATCH_E_FOREIGN = -1,  /* not a patch */
    BLOB_PATCH_E_CODEC = -2,    /* needs a newer codec, or more memory */
    BLOB_PATCH_E_DAMAGED = -3,  /* breaks the format, or reaches outside its bounds */
    BLOB_PATCH_E_READ = -4      /* a read callback failed */
} blob_patch_status;

/* Receivers keep this in flash, so its layout is fixed. */
typedef struct {
    uint16_t header_size; /* the body starts here */
    uint16_t is_codec_2;
    uint32_t body_size; /* and the patch ends this many bytes later */
    uint32_t base_size; /* 0: no base, so the patch is a full image */
    uint32_t result_size;
    /* 0: the two-slot profile. Otherwise the one-slot profile: while it makes result byte p, the
     * decoder reads neither base nor result below p - window. A power of two. */
    uint32_t window;
    uint8_t base[32]; /* SHA-256; zeros without a base */
    uint8_t result[32];
} blob_patch_header;

/* Callbacks return 0 on success. Offsets and sizes always lie inside the base, or inside the part
 * of the result made so far. That part includes what the running call has put in `out`. */
typedef struct {
    int (*read_base)(void *user, uint32_t offset, uint8_t *to, uint32_t size);
    int (*read_result)(void *user, uint32_t offset, uint8_t *to, uint32_t size);
    void *user;
} blob_patch_io;

/* The decoder moves these forward over what it takes and makes. */
typedef struct {
    const uint8_t *in;
    uint32_t in_size;
    uint8_t *out;
    uint32_t out_size;
} blob_patch_buffers;

/* Holds no pointers. To restart later, save these bytes between two calls, restore them, and feed
 * the body again from blob_patch_taken(). */
typedef struct {
    uint32_t opaque[BLOB_PATCH_MEMORY / 4];
} blob_patch;

/* Reads the header from the first `size` bytes of a patch. Returns DONE, NEED_INPUT or an error. */
blob_patch_status blob_patch_read_header(blob_patch_header *header, const uint8_t *bytes,
                                         uint32_t size);

void blob_patch_init(blob_patch *patch, const blob_patch_header *header);

/* Decodes body bytes until input or room runs out; either may be as small as one byte. The work of
 * a call is bounded by out_size, or it pauses. OUTPUT_FULL and PAUSED may leave more to make even
 * when in_size is 0. It never takes more than body_size bytes in all. An error is final. */
blob_patch_status blob_patch_run(blob_patch *patch, const blob_patch_io *io,
                                 blob_patch_buffers *buffers);

uint32_t blob_patch_taken(const blob_patch *patch); /* body bytes taken so far */
uint32_t blob_patch_made(const blob_patch *patch);  /* result bytes made so far */

/* The codec of the patch that this state belongs to. */
#if BLOB_WITH_ETHOS_U
uint32_t blob_patch_codec(const blob_patch *patch);
#else
#define blob_patch_codec(patch) 1u
#endif

#ifdef __cplusplus
}
#endif

#endif
