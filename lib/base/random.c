#include "base/random.h"

#include <string.h>
#include <xxhash.h>

Random random_stream(uint64_t seed, const char *topic)
{
    return (Random){XXH3_64bits_withSeed(topic, strlen(topic), seed)};
}
