#include "store/store.h"

#include "base/file.h"
#include "base/lock.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_MEGABYTES = 2048, ABANDONED_AFTER_SECONDS = 24 * 60 * 60 };

static const char temporary_prefix[] = "kiln-unfinished-";

typedef struct {
    const char *name;
    int64_t bytes;
    double used_at;
} Entry;

typedef LIST(Entry) Entries;

static Error store_folder(Arena *arena, const char **folder)
{
    const char *cache = variable_or("XDG_CACHE_HOME", NULL);
    *folder = variable_or("KILN_STORE", NULL);
    if (!*folder && cache && cache[0] == '/')
        *folder = arena_format(arena, "%s/kiln", cache);
    if (!*folder) {
        const char *home = variable_or("HOME", NULL);
        const struct passwd *user = home ? NULL : getpwuid(getuid());
        if (!home && !user)
            return failure("there is no home folder for the store: set KILN_STORE");
        *folder = arena_format(arena, "%s/.cache/kiln", home ? home : user->pw_dir);
    }
    Error error = make_folders(*folder);
    if (error.failed)
        return failure("%s (KILN_STORE chooses where the store is)", error.message);
    return success();
}

Error store_path(Arena *arena, Id id, const char *suffix, const char **path)
{
    const char *folder = NULL;
    TRY(store_folder(arena, &folder));
    *path = arena_format(arena, "%s/%s%s", folder, id.hex, suffix);
    return success();
}

bool store_has(const char *path)
{
    return utimensat(AT_FDCWD, path, NULL, 0) == 0 || access(path, R_OK) == 0;
}

Error store_temporary(Arena *arena, const char **temporary)
{
    const char *folder = NULL;
    TRY(store_folder(arena, &folder));
    /* The time as well as the process, since machines and containers may share a store. */
    static unsigned count;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *temporary = arena_format(arena, "%s/%s%ld-%u-%lld%09ld", folder, temporary_prefix,
                              (long)getpid(), count++, (long long)now.tv_sec, now.tv_nsec);
    return success();
}

static Error limit_in_bytes(int64_t *limit)
{
    const char *text = variable_or("KILN_STORE_MB", NULL);
    char *end = NULL;
    double megabytes = text ? strtod(text, &end) : DEFAULT_MEGABYTES;
    if (text && (*end != '\0' || !(megabytes > 0 && megabytes < 1e12)))
        return failure("KILN_STORE_MB must be a number above 0, not '%s'", text);
    *limit = (int64_t)(megabytes * 1024 * 1024);
    return success();
}

/* Only files named like ours count, since the user may have chosen a folder that holds others.
 * Removes on the way what killed processes left unfinished. */
static Entries list_entries(Arena *arena, DIR *folder, int descriptor)
{
    Entries entries = {0};
    for (const struct dirent *file = readdir(folder); file; file = readdir(folder)) {
        struct stat status;
        const char *name = file->d_name;
        if (fstatat(descriptor, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            continue;
        double used_at = (double)status.st_mtim.tv_sec + ((double)status.st_mtim.tv_nsec * 1e-9);
        if (strspn(name, "0123456789abcdef") == sizeof(Id) - 1)
            PUSH(arena, entries, (Entry){arena_text(arena, name), status.st_size, used_at});
        else if (strncmp(name, temporary_prefix, strlen(temporary_prefix)) == 0 &&
                 time(NULL) - status.st_mtime > ABANDONED_AFTER_SECONDS)
            unlinkat(descriptor, name, 0);
    }
    return entries;
}

static int longest_unused_first(const void *left, const void *right)
{
    return COMPARE(((const Entry *)left)->used_at, ((const Entry *)right)->used_at);
}

/* Returns the bytes left. A full store loses a quarter, so that it is seldom listed. */
static int64_t evict(Arena *arena, const char *path, int64_t limit, const char *newest)
{
    int descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return 0;
    DIR *folder = fdopendir(descriptor);
    if (!folder) {
        close(descriptor);
        return 0;
    }
    Entries entries = list_entries(arena, folder, descriptor);
    int64_t total = 0;
    for (int index = 0; index < entries.count; index++)
        total += entries.items[index].bytes;
    if (total > limit && entries.items) {
        qsort(entries.items, (size_t)entries.count, sizeof(Entry), longest_unused_first);
        for (int index = 0; index < entries.count && total > limit / 4 * 3; index++) {
            const Entry *entry = &entries.items[index];
            if (!same_text(entry->name, newest) && unlinkat(descriptor, entry->name, 0) == 0)
                total -= entry->bytes;
        }
    }
    closedir(folder);
    return total;
}

/* A running total in a small file spares listing the store on every commit. It may overstate, as
 * after the user deleted entries, and the next listing puts it right. */
static void count_entry(Arena *arena, const char *path, int64_t bytes, int64_t limit)
{
    const char *folder = arena_string(arena, path, (size_t)(basename(path) - path));
    const char *name = arena_format(arena, "%s.kiln-size", folder);
    int tally = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (tally < 0)
        return;
    file_lock(tally, name, false); /* without it, the total may only be a little off */
    int64_t total = 0;
    bool known = pread(tally, &total, sizeof total, 0) == sizeof total && total >= 0;
    if (known && total <= limit - bytes)
        total += bytes;
    else
        total = evict(arena, folder, limit, basename(path));
    if (pwrite(tally, &total, sizeof total, 0) != sizeof total)
        unlink(name);
    close(tally);
}

Error store_commit(const char *temporary, const char *path)
{
    int64_t limit = 0;
    struct stat status = {0};
    Error error = limit_in_bytes(&limit);
    if (!error.failed && (stat(temporary, &status) != 0 || rename(temporary, path) != 0))
        error = failure("cannot store %s: %s", path, strerror(errno));
    if (error.failed) {
        unlink(temporary);
        return error;
    }
    SCOPED_ARENA(arena);
    count_entry(&arena, path, status.st_size, limit);
    return success();
}

Error store_write(Arena *arena, const char *path, const void *bytes, size_t length)
{
    const char *temporary = NULL;
    TRY(store_temporary(arena, &temporary));
    TRY(file_write(temporary, bytes, length));
    return store_commit(temporary, path);
}
