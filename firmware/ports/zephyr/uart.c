/* The serial link, on the UART that the devicetree chooses as blob,uart. */
#include <zephyr/drivers/uart.h>

#include "blob_link.h"
#include "blob_port.h"

static const struct device *const uart = DEVICE_DT_GET(DT_CHOSEN(blob_uart));

static void write_line(void *user, const uint8_t *bytes, uint32_t size) {
    while (size--) uart_poll_out(uart, *bytes++);
}

static blob_link serial;
static uint8_t line[1024];
static blob_link_config config = {.write = write_line,
                                  .buffer = line,
                                  .buffer_size = sizeof line,
                                  .halt_ms = CONFIG_BLOB_LINK_HALT_MS,
                                  .lockstep = IS_ENABLED(CONFIG_BLOB_LINK_LOCKSTEP)};
static K_SEM_DEFINE(arrived, 0, 1);

static void on_interrupt(const struct device *device, void *user) {
    uint8_t bytes[16];
    while (uart_irq_update(device) > 0 && uart_irq_rx_ready(device) > 0) {
        int size = uart_fifo_read(device, bytes, sizeof bytes);
        if (size <= 0) break;
        blob_link_receive(&serial, bytes, (uint32_t)size);
    }
    k_sem_give(&arrived);
}

static void run(void *a, void *b, void *c) {
    for (;;) {
        blob_receiver *receiver = blob_ota_lock();
        uint32_t offset = blob_offset(receiver);
        blob_status status = blob_link_step(&serial, k_uptime_get_32());
        if (blob_offset(receiver) != offset) blob_ota_give_way();
        blob_ota_unlock();
        if (status != BLOB_BUSY) k_sem_take(&arrived, K_FOREVER);
    }
}

K_THREAD_DEFINE(blob_link_thread, CONFIG_BLOB_LINK_STACK_SIZE, run, NULL, NULL, NULL,
                BLOB_THREAD_PRIORITY, 0, SYS_FOREVER_MS);

blob_status blob_port_start_link(blob_receiver *receiver, const char *name) {
    config.receiver = receiver;
    config.device_id = name;
    if (blob_link_init(&serial, &config) != BLOB_OK || !device_is_ready(uart) ||
        uart_irq_callback_set(uart, on_interrupt)) {
        BLOB_LOG_ERROR("the UART that is chosen as blob,uart is not ready, or has no interrupt");
        return BLOB_E_CONFIG;
    }
    uart_irq_rx_enable(uart);
    k_thread_start(blob_link_thread);
    return BLOB_OK;
}
