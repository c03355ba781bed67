/* Ids: XXH3's 128-bit hash in hex. They are stored by users, so this must never change. */
#pragma once

#include <stddef.h>

typedef struct {
    char hex[33];
} Id;

Id id_of_bytes(const void *bytes, size_t length);
Id id_of_text(const char *text);
