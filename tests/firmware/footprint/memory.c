/* The RAM that firmware lends, with the buffers that the porting guide recommends. */
#ifdef DECODER_ONLY
#include "blob_patch.h"
blob_patch lent_decoder;
#elif defined(FLEET_ONLY)
#include "blob_fleet.h"
blob_fleet lent_fleet;
blob_fleet_metric lent_metrics[4];
#else
#include "blob_receiver.h"
blob_receiver lent_receiver;
blob_partition_memory lent_partition;
uint32_t lent_buffer[256 / 4];
#endif

#ifdef WITH_LINK
#include "blob_link.h"
blob_link lent_link;
uint8_t lent_line[768];
#endif

#ifdef WITH_DECRYPTION
#include "blob_decryption.h"
blob_decryption lent_decryption;
#endif
