/* Carries the fleet client's requests with Zephyr's sockets and http_client. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <zephyr/net/http/client.h>
#include <zephyr/net/http/parser_url.h>
#include <zephyr/net/socket.h>
#include <zephyr/net/tls_credentials.h>

#include "blob_port.h"

static struct {
    char host[sizeof CONFIG_BLOB_SERVER], port[6], prefix[sizeof CONFIG_BLOB_SERVER];
    bool is_secure, names_port;
} server;

static int connection = -1;
static uint8_t buffer[512];
static struct http_request exchange;
static int http_status;
static bool wants_more;

/* A header's name and value may each come in pieces. */
static struct {
    char name[sizeof "retry-after" + 1]; /* its start, in lower case */
    bool has_value;
} header;

static void copy_part(const struct http_parser_url *url, int part, char *to, size_t size) {
    if (!(url->field_set & BIT(part))) return;
    snprintf(to, size, "%.*s", url->field_data[part].len,
             &CONFIG_BLOB_SERVER[url->field_data[part].off]);
}

static int parse_server(void) {
    struct http_parser_url url;
    size_t length;
    http_parser_url_init(&url);
    if (http_parser_parse_url(CONFIG_BLOB_SERVER, strlen(CONFIG_BLOB_SERVER), 0, &url)) return -1;
    server.is_secure = strncmp(CONFIG_BLOB_SERVER, "https:", 6) == 0;
    server.names_port = url.field_set & BIT(UF_PORT);
    strcpy(server.port, server.is_secure ? "443" : "80");
    copy_part(&url, UF_HOST, server.host, sizeof server.host);
    copy_part(&url, UF_PORT, server.port, sizeof server.port);
    copy_part(&url, UF_PATH, server.prefix, sizeof server.prefix);
    length = strlen(server.prefix);
    if (length && server.prefix[length - 1] == '/') server.prefix[length - 1] = 0;
    return 0;
}

/* The server must show a certificate for its name, from the authority under the tag. */
static int secure(int socket) {
    const sec_tag_t tag = CONFIG_BLOB_TLS_SEC_TAG;
    const int verify = TLS_PEER_VERIFY_REQUIRED;
    return zsock_setsockopt(socket, SOL_TLS, TLS_SEC_TAG_LIST, &tag, sizeof tag) ||
           zsock_setsockopt(socket, SOL_TLS, TLS_PEER_VERIFY, &verify, sizeof verify) ||
           zsock_setsockopt(socket, SOL_TLS, TLS_HOSTNAME, server.host, strlen(server.host) + 1);
}

static void dial(void) {
    const struct zsock_addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct timeval patience = {.tv_sec = CONFIG_BLOB_TIMEOUT_SECONDS};
    struct zsock_addrinfo *found, *at;
    if (zsock_getaddrinfo(server.host, server.port, &hints, &found)) return;
    for (at = found; at && connection < 0; at = at->ai_next) {
        int protocol = server.is_secure ? IPPROTO_TLS_1_2 : IPPROTO_TCP;
        if ((connection = zsock_socket(at->ai_family, SOCK_STREAM, protocol)) < 0) continue;
        (void)zsock_setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
        if ((server.is_secure && secure(connection)) ||
            zsock_connect(connection, at->ai_addr, at->ai_addrlen)) {
            blob_port_hang_up();
        }
    }
    zsock_freeaddrinfo(found);
}

void blob_port_hang_up(void) {
    if (connection >= 0) zsock_close(connection);
    connection = -1;
}

static int send_body(int socket, struct http_request *request, void *user) {
    uint32_t sent = 0, size;
    while ((size = blob_ota_body(sent, buffer, sizeof buffer))) {
        ssize_t taken = zsock_send(socket, buffer, size, 0);
        if (taken <= 0) return -EIO;
        sent += (uint32_t)taken;
    }
    return (int)sent;
}

static int on_header_name(struct http_parser *parser, const char *text, size_t size) {
    if (header.has_value) memset(&header, 0, sizeof header);
    for (size_t at = strlen(header.name); size && at < sizeof header.name - 1; size--) {
        header.name[at++] = (char)tolower((unsigned char)*text++);
    }
    return 0;
}

static int on_header_value(struct http_parser *parser, const char *text, size_t size) {
    header.has_value = true;
    if (!strcmp(header.name, "retry-after")) blob_ota_retry_after(text, size);
    return 0;
}

static int on_headers(struct http_parser *parser) {
    http_status = parser->status_code;
    return 0;
}

/* The parser's own callback, because the response's fragments include a chunked body's framing. */
static int on_body(struct http_parser *parser, const char *bytes, size_t size) {
    wants_more = wants_more && blob_ota_receive(http_status, (const uint8_t *)bytes, size);
    return 0;
}

static int on_response(struct http_response *response, enum http_final_call call, void *user) {
    return wants_more ? 0 : -ECONNABORTED;
}

int blob_port_request(const blob_fleet_request *request, const char *authorization,
                      const char *range) {
    static const struct http_parser_settings callbacks = {.on_header_field = on_header_name,
                                                          .on_header_value = on_header_value,
                                                          .on_headers_complete = on_headers,
                                                          .on_body = on_body};
    char path[sizeof server.prefix + BLOB_FLEET_PATH_MAX], host[sizeof server.host + 2];
    const char *headers[] = {
        "Authorization: ", authorization, HTTP_CRLF, range ? "Range: " : NULL, range,
        HTTP_CRLF,         NULL};
    if (connection < 0) dial();
    if (connection < 0) return 0;
    snprintf(path, sizeof path, "%s%s", server.prefix, request->path);
    snprintf(host, sizeof host, strchr(server.host, ':') ? "[%s]" : "%s", server.host);
    exchange =
        (struct http_request){.method = range ? HTTP_GET : HTTP_POST,
                              .url = path,
                              .protocol = "HTTP/1.1",
                              .host = host,
                              .port = server.names_port ? server.port : NULL,
                              .header_fields = headers,
                              .content_type_value = range ? NULL : "application/octet-stream",
                              .payload_cb = range ? NULL : send_body,
                              .payload_len = request->body_size,
                              .response = on_response,
                              .http_cb = &callbacks,
                              .recv_buf = buffer,
                              .recv_buf_len = sizeof buffer};
    memset(&header, 0, sizeof header);
    http_status = 0;
    wants_more = true;
    if (http_client_req(connection, &exchange, CONFIG_BLOB_TIMEOUT_SECONDS * 1000, NULL) < 0 ||
        !exchange.internal.response.message_complete ||
        !http_should_keep_alive(&exchange.internal.parser)) {
        blob_port_hang_up();
    }
    return http_status;
}

static void run(void *a, void *b, void *c) { blob_ota_run_fleet(); }

K_THREAD_DEFINE(blob_fleet_thread, CONFIG_BLOB_FLEET_STACK_SIZE, run, NULL, NULL, NULL,
                BLOB_THREAD_PRIORITY, 0, SYS_FOREVER_MS);

blob_status blob_port_start_fleet(void) {
    if (parse_server()) {
        BLOB_LOG_ERROR("CONFIG_BLOB_SERVER is not an address like https://models.example.com");
        return BLOB_E_CONFIG;
    }
#ifdef BLOB_HAS_CA
    /* Mbed TLS wants a PEM file with its zero, and a DER file, which starts with 0x30, without. */
    if (tls_credential_add(CONFIG_BLOB_TLS_SEC_TAG, TLS_CREDENTIAL_CA_CERTIFICATE, blob_ota_ca,
                           blob_ota_ca_end - blob_ota_ca - (blob_ota_ca[0] == 0x30))) {
        BLOB_LOG_ERROR("CONFIG_BLOB_CA_FILE cannot be added under CONFIG_BLOB_TLS_SEC_TAG");
        return BLOB_E_CONFIG;
    }
#endif
    k_thread_start(blob_fleet_thread);
    return BLOB_OK;
}
