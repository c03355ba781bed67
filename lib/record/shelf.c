#include "record/shelf.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

enum { MEMORY_BYTES = 8 << 20 };

static Error open_overflow(Shelf *shelf)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    char *path = arena_format(&shelf->arena, "%s/kiln-XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0 && unlink(path) == 0)
        shelf->overflow = fdopen(descriptor, "w+");
    if (!shelf->overflow)
        return failure("cannot make a temporary file in %s: %s", folder, strerror(errno));
    return success();
}

Error shelf_put(Shelf *shelf, const char *text, size_t length, const char *path, int64_t offset,
                Shelved *shelved)
{
    *shelved = (Shelved){.offset = offset, .length = length, .checksum = XXH3_64bits(text, length)};
    if (shelf->arena.allocated + length <= MEMORY_BYTES) {
        shelved->text = arena_copy(&shelf->arena, text, length);
        return success();
    }
    if (offset >= 0) {
        if (!shelf->path || !same_text(shelf->path, path))
            shelf->path = arena_string(&shelf->arena, path, strlen(path));
        shelved->path = shelf->path;
        return success();
    }
    if (!shelf->overflow)
        TRY(open_overflow(shelf));
    shelved->offset = ftello(shelf->overflow);
    if (fwrite(text, 1, length, shelf->overflow) != length || fflush(shelf->overflow) != 0)
        return failure("cannot write a temporary file: %s", strerror(errno));
    return success();
}

Error shelf_get(Arena *arena, const Shelf *shelf, const Shelved *shelved, const char **text)
{
    *text = shelved->text;
    if (*text)
        return success();
    const char *name = shelved->path ? shelved->path : "a temporary file";
    int descriptor = shelved->path ? open(name, O_RDONLY | O_CLOEXEC) : fileno(shelf->overflow);
    if (descriptor < 0)
        return failure("cannot read %s again: %s", name, strerror(errno));
    char *bytes = arena_alloc(arena, shelved->length);
    ssize_t count = pread(descriptor, bytes, shelved->length, shelved->offset);
    if (shelved->path)
        close(descriptor);
    if (count != (ssize_t)shelved->length ||
        XXH3_64bits(bytes, shelved->length) != shelved->checksum)
        return failure("%s changed while it was being read", name);
    *text = bytes;
    return success();
}

void shelf_free(Shelf *shelf)
{
    if (shelf->overflow)
        fclose(shelf->overflow);
    arena_free(&shelf->arena);
    *shelf = (Shelf){0};
}
