/* One simulated device: the receiver and the link on a NOR model, driven from Python. */
#ifndef SIM_DEVICE_H
#define SIM_DEVICE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "blob_decryption.h"
#include "blob_fleet.h"
#include "blob_link.h"
#include "nor.h"

#define MOST_METRICS 64
#define OFF (-1)

typedef struct {
    PyObject_HEAD PyObject
        *arguments;   /* owns every string and key that the configuration points to */
    PyObject *helper; /* lends the cryptography, and takes what the link writes */
    PyObject *metric_owner;
    Py_buffer cells;
    uint8_t *shadow;
    nor chip;
    blob_crypto crypto;
    blob_decryption decryption;
    blob_config config;
    blob_partition *partitions;
    blob_model *held;   /* by partition */
    uint8_t **builtins; /* likewise: the memory behind each built-in model */
    blob_link_config link_config;
    blob_metric metrics[MOST_METRICS];
    blob_receiver receiver;
    blob_link link;
    int wrote;
    PyObject *fleet_arguments; /* NULL in no fleet; owns the helper and the configuration's texts */
    PyObject *fleet_helper;    /* lends the fleet client its storage and randomness */
    blob_fleet_config fleet_config;
    blob_fleet_metric fleet_metrics[MOST_METRICS];
    blob_fleet fleet;
} device;

/* Fills in a zeroed device from the constructor's arguments. Returns 0, or -1 with an exception. */
int device_configure(device *self, PyObject *arguments);
void device_free(device *self);

/* Points the crypto and write callbacks at the helper's methods. `secret` is NULL, or the key for
 * encrypted updates. Returns 0 on success. */
int device_connect(device *self, const uint8_t *secret);

/* A method's result: the status, OFF without power, or NULL for an exception. */
PyObject *status_of(device *self, blob_status status);

/* The methods for the fleet client. */
PyObject *fleet_join(device *self, PyObject *arguments);
PyObject *fleet_next(device *self, PyObject *arguments);
PyObject *fleet_answer(device *self, PyObject *arguments);
PyObject *fleet_measure(device *self, PyObject *arguments);

#endif
