#include "target/host.h"

#include "base/file.h"
#include "base/integer.h"
#include "target/target.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *read_setting(Arena *arena, const char *folder, const char *name)
{
    char *text = NULL;
    size_t length = 0;
    const char *path = arena_format(arena, "%s/%s", folder, name);
    return file_read(arena, path, 1 << 16, &text, &length).failed ? arena_alloc(arena, 1) : text;
}

/* A setting that is missing, "max" or -1 is no limit. */
static int64_t as_limit(const char *text)
{
    int64_t value = strtoll(text, NULL, 10);
    return value > 0 ? value : INT64_MAX;
}

static int64_t cpu_limit(Arena *arena, const char *folder)
{
    const char *quota = read_setting(arena, folder, "cpu.max");
    const char *period = strchr(quota, ' ');
    if (!period) {
        quota = read_setting(arena, folder, "cpu.cfs_quota_us");
        period = read_setting(arena, folder, "cpu.cfs_period_us");
    }
    return as_limit(quota) == INT64_MAX ? INT64_MAX
                                        : ceil_divide(as_limit(quota), as_limit(period));
}

static int64_t memory_limit(Arena *arena, const char *folder)
{
    return smaller(as_limit(read_setting(arena, folder, "memory.max")),
                   as_limit(read_setting(arena, folder, "memory.limit_in_bytes")));
}

/* The tightest limit among this process's control groups, of either version, and their parents. */
static int64_t group_limit(int64_t (*limit_of)(Arena *, const char *))
{
    Arena arena = {0};
    int64_t limit = INT64_MAX;
    char *rest = read_setting(&arena, "/proc/self", "cgroup");
    while (rest) {
        char *path = strsep(&rest, "\n"); /* "number:controllers:path" */
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        while (path) {
            const char *folder = arena_format(&arena, "/sys/fs/cgroup/%s%s", controllers, path);
            limit = smaller(limit, limit_of(&arena, folder));
            char *slash = strrchr(path, '/');
            if (!slash)
                break;
            *slash = '\0';
        }
    }
    arena_free(&arena);
    return limit;
}

int host_threads(void)
{
    cpu_set_t mask[8];
    int64_t threads = sched_getaffinity(0, sizeof mask, mask) == 0 ? CPU_COUNT_S(sizeof mask, mask)
                                                                   : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)larger(smaller(smaller(threads, group_limit(cpu_limit)), MAX_THREADS), 1);
}

int64_t host_memory_bytes(void)
{
    int64_t pages = sysconf(_SC_PHYS_PAGES);
    return smaller(pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX,
                   group_limit(memory_limit));
}

static int64_t listed_cache_bytes(Arena *arena, int level)
{
    for (int index = 0;; index++) {
        const char *folder =
            arena_format(arena, "/sys/devices/system/cpu/cpu0/cache/index%d", index);
        int64_t listed = strtoll(read_setting(arena, folder, "level"), NULL, 10);
        if (listed == 0)
            return 0;
        if (listed == level && *read_setting(arena, folder, "type") != 'I') /* "Instruction" */
            return strtoll(read_setting(arena, folder, "size"), NULL, 10) * 1024;
    }
}

/* Linux's list comes first, since on AMD sysconf adds up level 3 caches that no core shares. */
int64_t host_cache_bytes(int level)
{
    static const int names[] = {_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE,
                                _SC_LEVEL3_CACHE_SIZE};
    Arena arena = {0};
    int64_t bytes = listed_cache_bytes(&arena, level);
    arena_free(&arena);
    return bytes > 0 ? bytes : larger(sysconf(names[level - 1]), 0);
}

bool host_core_identity(int core, uint64_t *identity)
{
    Arena arena = {0};
    const char *folder = arena_format(&arena, "/sys/devices/system/cpu/cpu%d", core);
    bool exists = access(folder, F_OK) == 0;
    *identity = strtoull(read_setting(&arena, folder, "regs/identification/midr_el1"), NULL, 16);
    arena_free(&arena);
    return exists;
}

/* An emulator answers for /proc/self/exe with the program that it runs, but leaves the thread's own
 * link to Linux, which names the emulator. */
bool host_is_emulated(void)
{
    char claimed[PATH_MAX] = "";
    char actual[PATH_MAX] = "";
    return readlink("/proc/self/exe", claimed, sizeof claimed - 1) > 0 &&
           readlink("/proc/thread-self/exe", actual, sizeof actual - 1) > 0 &&
           strcmp(claimed, actual) != 0;
}
