/* What the fleet client's files share. */
#ifndef FLEET_PRIVATE_H
#define FLEET_PRIVATE_H

#include <string.h>

#include "blob_fleet.h"

/* The request that is under way. */
enum { ASKING_NOTHING, ASKING_ENROL, ASKING_POLL, ASKING_TRAINED, ASKING_DOWNLOAD };

#define FLEET_CRC_SIZE 4u

uint32_t blob_crc32(uint32_t crc, const void *bytes, uint32_t size); /* the receiver's */

/* Whether the service has acknowledged the receiver's report as it is now. */
int blob_fleet_is_told(const blob_fleet *fleet);

/* Fixes what the request in `asking` will say, and returns the size of its body. */
uint32_t blob_fleet_note_body(blob_fleet *fleet);

/* Sets the time of the next poll, with jitter. */
void blob_fleet_wait(blob_fleet *fleet, uint32_t now_ms, uint32_t seconds);

/* The same after a failure: longer each time, and nothing else is sent meanwhile. */
void blob_fleet_back_off(blob_fleet *fleet, uint32_t now_ms);

/* Whether the partition's pending model is the one that the service last offered. */
int blob_fleet_has_offered(const blob_fleet *fleet, uint32_t partition);

static inline const blob_config *receiver_config(const blob_fleet *fleet) {
    return fleet->config->receiver->config;
}

#endif
