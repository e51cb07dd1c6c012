#ifndef BLOB_PORT_SDK_H
#define BLOB_PORT_SDK_H

#include <zephyr/kernel.h>
#include <zephyr/logging/log.h>

#ifdef BLOB_OWNS_LOG
LOG_MODULE_REGISTER(blob, CONFIG_BLOB_LOG_LEVEL);
#else
LOG_MODULE_DECLARE(blob, CONFIG_BLOB_LOG_LEVEL);
#endif

#define BLOB_LOG_ERROR LOG_ERR
#define BLOB_LOG_WARNING LOG_WRN
#define BLOB_LOG_INFO LOG_INF

/* Updates take only the time that the application leaves. */
#define BLOB_THREAD_PRIORITY K_LOWEST_APPLICATION_THREAD_PRIO

#endif
