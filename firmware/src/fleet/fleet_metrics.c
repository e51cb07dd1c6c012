/* Averages the application's samples between polls. This is the client's only floating point. */
#include "fleet_private.h"

static int is_same(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

static blob_fleet_metric *find(const blob_fleet_config *config, uint32_t partition,
                               const char *name) {
    blob_fleet_metric *metric = config->metrics;
    uint32_t left;
    for (left = config->metric_count; left; left--, metric++) {
        if (!metric->name) {
            metric->name = name;
            metric->partition = (uint8_t)partition;
        }
        if (metric->partition == partition && is_same(metric->name, name)) return metric;
    }
    return NULL;
}

blob_status blob_fleet_measure(blob_fleet *fleet, uint32_t partition, const char *name,
                               float value) {
    blob_fleet_metric *metric;
    blob_report report;
    uint32_t model;
    blob_describe(fleet->config->receiver, partition, &report);
    if (!report.active) return BLOB_E_NO_MODEL;
    if (!(metric = find(fleet->config, partition, name))) return BLOB_E_BUFFER;
    if (fleet->asking == ASKING_POLL) return BLOB_OK; /* the means are on their way */
    memcpy(&model, report.active, sizeof model);
    if (metric->model != model) metric->count = 0;
    if (!metric->count) metric->mean = 0;
    if (metric->count < UINT16_MAX) metric->count++; /* from then on, old samples fade */
    metric->model = model;
    metric->mean += (value - metric->mean) / (float)metric->count;
    return BLOB_OK;
}
