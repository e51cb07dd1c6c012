#ifndef BLOB_PORT_SDK_H
#define BLOB_PORT_SDK_H

#include "esp_log.h"
#include "sdkconfig.h"

#define BLOB_LOG_ERROR(...) ESP_LOGE("blob", __VA_ARGS__)
#define BLOB_LOG_WARNING(...) ESP_LOGW("blob", __VA_ARGS__)
#define BLOB_LOG_INFO(...) ESP_LOGI("blob", __VA_ARGS__)

#endif
