#include "page/ceilings.h"

#include "base/integer.h"
#include "base/text.h"
#include "measure/peak.h"
#include "target/host.h"

#include <sys/utsname.h>

static const int64_t LEAST_FOR_MEMORY = (int64_t)256 << 20;

static Error check_is_here(Arena *arena, const char *host, const Target *target)
{
    struct utsname system;
    if (target_is_gpu(target))
        return failure("kiln does not measure those of a GPU");
    if (uname(&system) != 0 || !same_text(system.nodename, host))
        return failure("these times are from another machine; make the report there");
    if (target_runs_here(target).failed)
        return failure("this CPU cannot run the target's code");
    if (target->threads > host_threads())
        return failure("the target has %d threads, and only %d can run here", target->threads,
                       host_threads());
    /* Containers on different machines often share a name. A target that names a level, such as
     * x86-64-v3, has nothing to tell them apart by. */
    Target here;
    TRY(target_from_name(arena, "host", &here));
    if (!same_text(here.cpu, target->cpu) && strncmp(target->cpu, "x86-64", strlen("x86-64")) != 0)
        return failure("this CPU is a %s", here.cpu);
    return success();
}

static void add_bandwidth(Arena *arena, Ceilings *ceilings, const char *name, int threads,
                          int64_t bytes_in_all)
{
    double speed = measure_bandwidth(threads, bytes_in_all / threads);
    if (speed > 0)
        PUSH(arena, ceilings->bandwidths, (Bandwidth){name, speed});
}

Error measure_ceilings(Arena *arena, const char *host, const Target *target, Ceilings *ceilings)
{
    TRY(check_is_here(arena, host, target));
    int threads = target->threads;
    ceilings->peak = measure_core_peak(target) * threads;
    int64_t second = host_cache_bytes(2) * threads;
    int64_t third = host_cache_bytes(3);
    add_bandwidth(arena, ceilings, "L2", threads, second / 2);
    if (third > 2 * second)
        add_bandwidth(arena, ceilings, "L3", threads, smaller(4 * second, third * 3 / 4));
    int64_t beyond_caches = larger(LEAST_FOR_MEMORY, 4 * (second + third));
    if (beyond_caches < host_memory_bytes() / 2)
        add_bandwidth(arena, ceilings, "memory", threads, beyond_caches);
    return ceilings->peak > 0 || ceilings->bandwidths.count > 0
               ? success()
               : failure("they could not be measured");
}
