#include "record/shelf.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>
#include <xxhash.h>

/* How much is kept in memory, of what could not be read again and of what could. */
enum { MEMORY_BYTES = 8 << 20, REREADABLE_BYTES = 1 << 20 };

/* A process may have few files open, so past this many they are opened again by name. */
enum { MOST_DESCRIPTORS = 200 };

static void note_file(Shelf *shelf, const char *path, bool rereadable)
{
    if (shelf->file && same_text(shelf->file->path, path))
        return;
    int descriptor = rereadable ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor >= MOST_DESCRIPTORS) {
        close(descriptor);
        descriptor = -1;
    }
    ShelfFile *file = NEW(&shelf->arena, ShelfFile);
    *file = (ShelfFile){arena_string(&shelf->arena, path, strlen(path)), descriptor, shelf->file};
    shelf->file = file;
}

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
    note_file(shelf, path ? path : "", offset >= 0);
    *shelved = (Shelved){shelf->file, .offset = offset, .length = length,
                         .checksum = XXH3_64bits(text, length)};
    if (shelf->arena.allocated + length <= (offset < 0 ? MEMORY_BYTES : REREADABLE_BYTES)) {
        shelved->text = arena_copy(&shelf->arena, text, length);
        return success();
    }
    if (offset >= 0)
        return success();
    if (!shelf->overflow)
        TRY(open_overflow(shelf));
    shelved->overflowed = true;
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
    const char *name = shelved->overflowed ? "a temporary file" : shelved->file->path;
    int held = shelved->overflowed ? fileno(shelf->overflow) : shelved->file->descriptor;
    int descriptor = held >= 0 ? held : open(name, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return failure("cannot read %s again: %s", name, strerror(errno));
    char *bytes = arena_alloc(arena, shelved->length);
    ssize_t count = pread(descriptor, bytes, shelved->length, shelved->offset);
    if (held < 0)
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
    for (const ShelfFile *file = shelf->file; file; file = file->previous)
        if (file->descriptor >= 0)
            close(file->descriptor);
    arena_free(&shelf->arena);
    *shelf = (Shelf){0};
}
