/* Between the code that Zephyr and ESP-IDF share, and each one's own. */
#ifndef BLOB_PORT_H
#define BLOB_PORT_H

#include "blob_fleet.h"
#include "blob_ota.h"
#include "blob_port_sdk.h" /* Kconfig's values, and BLOB_LOG_ERROR, _WARNING and _INFO */

/* ---- Each SDK's port has these. Those that return int give 0 on success. ---- */

/* Fills in the partition's areas from the SDK's table of flash partitions. */
blob_status blob_port_open_flash(blob_partition *partition, int needs_mapping);

void blob_port_lock(void);
void blob_port_unlock(void);
uint32_t blob_port_now_ms(void);
void blob_port_sleep(uint32_t ms);
blob_status blob_port_start_link(blob_receiver *receiver, const char *name);

/* Copies a number that only this chip has, and returns its size, or 0. */
uint32_t blob_port_chip_id(uint8_t *to, uint32_t size);

int blob_port_load(void *user, uint8_t *to, uint32_t size);
int blob_port_save(void *user, const uint8_t *from, uint32_t size);

/* Checks the server's address, and starts a thread that calls blob_ota_run_fleet. */
blob_status blob_port_start_fleet(void);

/* Makes one request, on the open connection if there is one. Returns the HTTP status, or 0. */
int blob_port_request(const blob_fleet_request *request, const char *authorization,
                      const char *range);
void blob_port_hang_up(void);

/* ---- And they call these. ---- */

blob_status blob_ota_start_fleet(blob_receiver *receiver, const char *name, const char *serial);
void blob_ota_run_fleet(void);
uint32_t blob_ota_body(uint32_t offset, uint8_t *to, uint32_t size);

/* Takes a piece of an answer's body. Returns whether more is wanted. */
int blob_ota_receive(int http_status, const uint8_t *bytes, uint32_t size);

/* Takes the value of an answer's Retry-After header, whole or in pieces. */
void blob_ota_retry_after(const char *text, uint32_t size);

/* Logs why blob_init gave this status, with the sizes that a partition has and needs. */
void blob_ota_explain(const blob_partition *partition, blob_status status);

/* The serial link is feeding the receiver, so the fleet client must keep off. Needs the lock. */
void blob_ota_give_way(void);

extern const char blob_ota_ca[], blob_ota_ca_end[]; /* CONFIG_BLOB_CA_FILE, and a zero */

/* Links a file into the firmware, 16-byte aligned, between `name` and `name_end`. */
#define BLOB_EMBED(name, path, then)                                                      \
    __asm__(".pushsection .rodata." #name ",\"a\"\n.balign 16\n.global " #name ", " #name \
            "_end\n" #name ":\n.incbin \"" path "\"\n" then #name "_end:\n.popsection")

#endif
