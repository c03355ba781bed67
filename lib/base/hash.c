#include "base/hash.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

Id id_of_bytes(const void *bytes, size_t length)
{
    XXH128_hash_t hash = XXH3_128bits(bytes, length);
    Id id;
    snprintf(id.hex, sizeof id.hex, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    return id;
}

Id id_of_text(const char *text)
{
    return id_of_bytes(text, strlen(text));
}
