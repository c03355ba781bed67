/* Bytes as text, in the padded alphabet of RFC 4648. */
#pragma once

#include "base/arena.h"

char *base64_encode(Arena *arena, const void *bytes, size_t length);
Error base64_decode(Arena *arena, const char *text, void **bytes, size_t *length);
