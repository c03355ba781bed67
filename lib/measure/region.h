/* Whole pages between two guards, so that an access past either end faults. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Unmapped when zeroed. */
typedef struct {
    char *start;
    size_t bytes, guard_bytes; /* the latter on each side */
    uint64_t on_card;          /* in a child, the address of its copy on the GPU, or 0 */
} Region;

size_t whole_pages(size_t bytes);

/* Readable and writable. A child writes to the same physical pages of a shared region, so that
 * every candidate meets the same cache conflicts. False if memory ran out. */
bool region_map(Region *region, size_t bytes, bool shared);
void region_unmap(Region *region);

/* `access` is as for mprotect. */
void region_protect(const Region *region, int access);

/* Maps a shared region's pages into a new child at once, in place of a fault for each. */
void region_populate(const Region *region);

/* Whether the address is in the region or its guards. */
bool region_is_near(const Region *region, const void *address);
