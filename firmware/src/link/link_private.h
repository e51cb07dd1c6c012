/* What the link's files share. Numbers on the wire are little-endian, like the CPU's. */
#ifndef BLOB_LINK_PRIVATE_H
#define BLOB_LINK_PRIVATE_H

#include "blob_link.h"

enum {
    LINK_BUSY,
    LINK_HELLO,
    LINK_REPORT,
    LINK_BEGIN,
    LINK_DATA,
    LINK_POLL,
    LINK_READ,
    LINK_LOCAL
};

enum { LINK_AREA_MODEL, LINK_AREA_LOCAL, LINK_AREA_SPARE };

/* An answer ends with a blob_status, or with one of these. */
enum { LINK_E_NOT_BEGUN = 254, LINK_E_UNKNOWN = 255 };

#define LINK_CRC_SIZE 4
#define LINK_DATA_HEAD 6 /* command, tag and offset */

/* The start of a request. Only `command` and `tag` are sure to have been sent. */
typedef struct {
    uint8_t padding[2];
    uint8_t command, tag;
    uint32_t offset;
    uint16_t size, block;
    uint8_t partition, area;
} link_request;

#define LINK_REQUEST_SIZE 12

/* An answer on its way out. It holds one COBS run, whose first byte is the run's length. */
typedef struct {
    const blob_link_config *config;
    uint32_t crc;
    uint32_t filled;
    uint8_t run[256];
} link_writer;

uint32_t blob_crc32(uint32_t crc, const void *bytes, uint32_t size); /* the receiver's */

void blob_link_open(link_writer *out, const blob_link_config *config, const link_request *request);
void blob_link_put(void *writer, const void *bytes, uint32_t size); /* to a link_writer */
void blob_link_close(link_writer *out, uint8_t status);

/* Decodes the next whole frame in place, from link->tail on, and moves link->scanned past it.
 * Returns the size of its message, or 0 if there is none or it is damaged. */
uint32_t blob_link_unframe(blob_link *link, link_request *request);

/* Carries out a request and answers it. An update's bytes have already gone to the receiver. */
void blob_link_answer(blob_link *link, const link_request *request);

#endif
