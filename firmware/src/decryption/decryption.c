/* Stands between the transport and the rest of the receiver, which sees only a plain update.
 *
 * The release passes through, and the envelope behind it is kept here. From then on, whenever the
 * receiver asks for a plain byte, the whole piece that holds it is fetched, authenticated and
 * decrypted. So checkpoints and staging hold plain bytes at plain offsets, as without encryption,
 * and resuming needs nothing more than a jump to another piece.
 *
 * The cipher is AES-256-GCM, which PSA and BearSSL both have and many chips accelerate. A piece
 * must be held until its tag is checked, so pieces are 1 KiB, and tags cost 1.6%. The patch's
 * header is encrypted too. It states the patch's size, so a truncated update never finishes. The
 * release does not mention encryption, so one that was signed offline serves every device.
 *
 * Plain patches are refused because patches are unsigned. Whether a crafted one yields the signed
 * hash would reveal the old model piece by piece, and each try wears the flash.
 */
#include "../receiver/receiver_internal.h"
#include "../release/release_layout.h"

#define ENVELOPE_VERSION 2
#define SEALED_SIZE (BLOB_PIECE_SIZE + BLOB_MAC_SIZE)

enum {
    ENVELOPE_AT_VERSION = 4,
    ENVELOPE_AT_KEY_ID = 6,
    ENVELOPE_AT_NONCE = 14,
    ENVELOPE_AT_SIZE = 26
};

/* Copies what the input has of the `size` bytes from `start` on, and says whether all are here. */
static int gather(blob_decryption *d, blob_input *input, uint8_t *to, uint32_t start,
                  uint32_t size) {
    uint32_t have = d->offset - start;
    if (!input) return 0;
    blob_skip_to(input, d->offset);
    if (input->size && input->offset == d->offset) {
        uint32_t more = least(size - have, input->size);
        memcpy(to + have, input->bytes, more);
        blob_skip_to(input, d->offset += more);
    }
    return d->offset - start == size;
}

static blob_status take_envelope(blob_receiver *r, blob_decryption *d, blob_input *input) {
    const blob_release *release = &r->job.release;
    uint8_t *envelope = d->associated;
    if (!gather(d, input, envelope, release->size, BLOB_ENVELOPE_SIZE)) return BLOB_NEED_INPUT;
    if (memcmp(envelope, "BPLN", 4) || envelope[ENVELOPE_AT_VERSION] < ENVELOPE_VERSION) {
        return BLOB_E_NOT_ENCRYPTED;
    }
    if (envelope[ENVELOPE_AT_VERSION] > ENVELOPE_VERSION) return BLOB_E_CODEC;
    if (memcmp(envelope + ENVELOPE_AT_KEY_ID, d->key_id, BLOB_KEY_ID_SIZE)) {
        return BLOB_E_ENCRYPTION_KEY;
    }
    d->number = d->opened = 0;
    return blob_sha256(r->config->crypto, release->bytes, release->size,
                       envelope + BLOB_ENVELOPE_SIZE)
               ? BLOB_RELEASE_E_CRYPTO
               : BLOB_BUSY;
}

/* Fetches and opens the piece that holds the plain byte which the receiver wants next. */
static blob_status take_piece(blob_receiver *r, blob_decryption *d, blob_input *input) {
    uint32_t total = release_u32(d->associated + ENVELOPE_AT_SIZE);
    uint32_t wanted = r->job.offset - r->job.release.size, number = wanted / BLOB_PIECE_SIZE;
    uint32_t start = r->job.release.size + BLOB_ENVELOPE_SIZE + number * SEALED_SIZE;
    uint32_t size = least(total - number * BLOB_PIECE_SIZE, BLOB_PIECE_SIZE), i;
    uint8_t nonce[BLOB_NONCE_SIZE];
    if (wanted >= total) return BLOB_E_DECRYPT; /* the envelope ends before the patch does */
    if (number != d->number) {
        d->number = number;
        d->opened = 0;
        d->offset = start;
    }
    if (!gather(d, input, d->piece, start, size + BLOB_MAC_SIZE)) return BLOB_NEED_INPUT;
    for (i = 0; i < BLOB_NONCE_SIZE; i++, number >>= 8) {
        nonce[i] = (uint8_t)(d->associated[ENVELOPE_AT_NONCE + i] ^ number);
    }
    if (d->decrypt(r->config->crypto->user, d->key, nonce, d->associated, sizeof d->associated,
                   d->piece, size)) {
        return BLOB_E_DECRYPT;
    }
    d->opened = size;
    return BLOB_BUSY;
}

static blob_status step_encrypted(blob_receiver *r, blob_input *input) {
    blob_decryption *d = r->config->decryption;
    blob_job *job = &r->job;
    blob_status status;
    if (job->phase == PHASE_RELEASE) {
        status = blob_step_plain(r, input);
        d->offset = job->offset;
        return status;
    }
    if (job->phase == PHASE_HEADER &&
        d->offset < job->release.size + (uint32_t)BLOB_ENVELOPE_SIZE) {
        status = take_envelope(r, d, input);
    } else {
        blob_input plain;
        plain.bytes = d->piece;
        plain.size = d->opened;
        plain.offset = job->release.size + d->number * BLOB_PIECE_SIZE;
        status = blob_step_plain(r, &plain);
        if (status != BLOB_NEED_INPUT) return status;
        status = take_piece(r, d, input);
    }
    if (status != BLOB_BUSY && status != BLOB_NEED_INPUT) {
        /* The checkpoints stay, since they hold only what was authenticated. So bad bytes cost no
         * write to flash, and a good copy of the update resumes. */
        job->phase = PHASE_IDLE;
        job->outcome = (uint8_t)status;
    }
    return status;
}

blob_status blob_decryption_init(blob_decryption *d, const blob_crypto *crypto,
                                 blob_decrypt *decrypt, const uint8_t key[BLOB_SECRET_SIZE]) {
    memset(d, 0, sizeof *d);
    if (!crypto || !decrypt || !key) return BLOB_E_CONFIG;
    if (blob_sha256(crypto, key, BLOB_SECRET_SIZE, d->piece)) return BLOB_RELEASE_E_CRYPTO;
    blob_copy(d->key_id, d->piece, BLOB_KEY_ID_SIZE);
    d->step = step_encrypted;
    d->decrypt = decrypt;
    d->key = key;
    return BLOB_OK;
}
