#include "node/host/security/token.h"

#include <ctype.h>

#include "core/base/text.h"
#include "node/format/escape.h"
#include "proto/message.h"
#include "wiregraph/v1/security.pb-c.h"

#define PREFIX "wg1-"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A few bytes of a digest follow the message, to catch a token that was cut or mistyped. */
enum { CHECK_BYTES = 3 };

void wg_token_format(const wg_token_t *token, wg_buffer_t *out)
{
    Wiregraph__V1__Token message = WIREGRAPH__V1__TOKEN__INIT;
    message.authority = wg_binary(WG_KEY(token->authority));
    message.secret = wg_binary(WG_KEY(token->secret));
    message.name = (char *)token->name;
    message.address = (char *)token->address;
    wg_buffer_t bytes = {0}, text = {0};
    wg_pack(&message, &bytes);
    wg_buffer_append(&bytes, wg_sha256(wg_buffer_bytes(&bytes)).bytes, CHECK_BYTES);
    wg_base64_encode(wg_buffer_bytes(&bytes), &text);
    wg_buffer_printf(out, PREFIX);
    for (size_t i = 0; i < text.size && text.data[i] != '='; i++)
        wg_buffer_byte(out, text.data[i] == '+' ? '-' : text.data[i] == '/' ? '_' : text.data[i]);
    wg_secret_free(&bytes);
    wg_secret_free(&text);
}

static bool skip(wg_bytes_t *text, const char *prefix)
{
    size_t size = strlen(prefix);
    if (text->size < size || memcmp(text->data, prefix, size) != 0)
        return false;
    *text = wg_bytes(text->data + size, text->size - size);
    return true;
}

static bool decode(wg_bytes_t text, wg_buffer_t *bytes)
{
    wg_buffer_t standard = {0};
    for (size_t i = 0; i < text.size; i++) {
        uint8_t letter = text.data[i];
        if (!isspace(letter))
            wg_buffer_byte(&standard, letter == '-' ? '+' : letter == '_' ? '/' : letter);
    }
    while (standard.size % 4)
        wg_buffer_byte(&standard, '=');
    bool sound = wg_base64_decode(wg_buffer_bytes(&standard), bytes) && bytes->size > CHECK_BYTES;
    wg_secret_free(&standard);
    if (!sound)
        return false;
    bytes->size -= CHECK_BYTES;
    return !memcmp(wg_sha256(wg_buffer_bytes(bytes)).bytes, bytes->data + bytes->size, CHECK_BYTES);
}

wg_status_t wg_token_parse(wg_bytes_t text, wg_token_t *token, wg_error_t *error)
{
    skip(&text, BYTE_ORDER_MARK);
    while (text.size && isspace(text.data[0]))
        text = wg_bytes(text.data + 1, text.size - 1);
    if (!skip(&text, PREFIX))
        return wg_fail(error, WG_INVALID,
                       "a token begins with " PREFIX "; `wiregraph invite` prints one");
    wg_buffer_t bytes = {0};
    wg_arena_t arena = {0};
    const Wiregraph__V1__Token *message =
        decode(text, &bytes)
            ? wg_unpack(&wiregraph__v1__token__descriptor, wg_buffer_bytes(&bytes), &arena)
            : NULL;
    bool sound = message && message->authority.len == sizeof token->authority &&
                 message->secret.len == sizeof token->secret &&
                 wg_name_check("the holder", message->name, NULL) == WG_OK;
    if (sound) {
        memcpy(&token->authority, message->authority.data, sizeof token->authority);
        memcpy(token->secret, message->secret.data, sizeof token->secret);
        WG_SET_TEXT(token->name, message->name);
        WG_SET_TEXT(token->address, message->address);
    }
    wg_arena_clear(&arena);
    wg_secret_free(&bytes);
    return sound ? WG_OK : wg_fail(error, WG_INVALID, "the token is cut short or mistyped");
}
