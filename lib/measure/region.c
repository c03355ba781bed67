#include "measure/region.h"

#include "base/integer.h"

#include <sys/mman.h>
#include <unistd.h>

size_t whole_pages(size_t bytes)
{
    return (size_t)round_up((int64_t)bytes, sysconf(_SC_PAGESIZE));
}

bool region_map(Region *region, size_t bytes, bool shared)
{
    bytes = whole_pages(bytes);
    /* One row too many may lie as far out as the tensor is long. */
    size_t guard = (size_t)smaller(larger((int64_t)bytes, 1 << 18), 1 << 28);
    char *all = mmap(NULL, bytes + (2 * guard), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED)
        return false;
    *region = (Region){all + guard, bytes, .guard_bytes = guard};
    int flags = MAP_ANONYMOUS | MAP_FIXED | (shared ? MAP_SHARED : MAP_PRIVATE | MAP_POPULATE);
    return bytes == 0 ||
           mmap(region->start, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) != MAP_FAILED;
}

void region_unmap(Region *region)
{
    if (region->start)
        munmap(region->start - region->guard_bytes, region->bytes + (2 * region->guard_bytes));
    *region = (Region){0};
}

void region_protect(const Region *region, int access)
{
    if (region->bytes > 0)
        mprotect(region->start, region->bytes, access);
}

void region_populate(const Region *region)
{
#ifdef MADV_POPULATE_READ
    /* Reading maps many pages a fault, and those of a shared mapping come writable. */
    madvise(region->start, region->bytes, MADV_POPULATE_READ);
#else
    (void)region;
#endif
}

bool region_is_near(const Region *region, const void *address)
{
    uintptr_t first = (uintptr_t)region->start - region->guard_bytes;
    return (uintptr_t)address - first < region->bytes + (2 * region->guard_bytes);
}
