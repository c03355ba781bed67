#include "base/base64.h"

#include <stdint.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

char *base64_encode(Arena *arena, const void *bytes, size_t length)
{
    const uint8_t *source = bytes;
    char *text = arena_alloc(arena, ((length + 2) / 3 * 4) + 1);
    char *next = text;
    for (size_t start = 0; start < length; start += 3) {
        uint32_t group = 0;
        for (size_t i = 0; i < 3; i++)
            group = group << 8 | (start + i < length ? source[start + i] : 0);
        for (size_t i = 0; i < 4; i++)
            *next++ = (char)(start + i <= length ? alphabet[group >> (18 - 6 * i) & 63] : '=');
    }
    return text;
}

Error base64_decode(Arena *arena, const char *text, void **bytes, size_t *length)
{
    size_t digits = strspn(text, alphabet);
    size_t padding = strspn(text + digits, "=");
    if (text[digits + padding] != '\0' || padding > 2 || (digits + padding) % 4 != 0)
        return failure("not valid base64");
    uint8_t *decoded = arena_alloc(arena, digits + 1);
    uint32_t group = 0;
    int bits = 0;
    *length = 0;
    for (size_t i = 0; i < digits; i++) {
        group = group << 6 | (uint32_t)(strchr(alphabet, text[i]) - alphabet);
        bits += 6;
        if (bits >= 8) {
            bits -= 8;
            decoded[(*length)++] = (uint8_t)(group >> bits);
        }
    }
    *bytes = decoded;
    return success();
}
