/* The device's report about itself, as bytes for a host. The serial link and the fleet client both
 * send it. docs/formats/link.md lists its fields, and blobtool.update.parse_report reads it.
 */
#ifndef BLOB_REPORT_H
#define BLOB_REPORT_H

#include "blob_receiver.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A figure for the host, such as mean confidence. The application may change it between steps. */
typedef struct {
    const char *name; /* NULL: not reported */
    float value;
} blob_metric;

typedef struct {
    void (*write)(void *user, const void *bytes, uint32_t size); /* takes the next bytes */
    void *user;
    const char *device_id; /* NULL, or such as a serial number */
    const blob_metric *metrics;
    uint32_t metric_count;
} blob_report_writer;

/* Writes the report in small pieces, and needs no buffer. It reads flash but changes nothing, so
 * it gives the same bytes for as long as the receiver's state and the metrics stay the same. */
void blob_write_report(const blob_receiver *receiver, const blob_report_writer *writer);

#ifdef __cplusplus
}
#endif

#endif
