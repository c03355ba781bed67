#include "codegen/export/deliver.h"

#include "base/file.h"
#include "codegen/export/header.h"
#include "codegen/link.h"
#include "record/lock.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Far above what `build` allows by default: a winner is worth waiting for on a busy machine. */
static const double patience_seconds = 600;

enum { SHARED, STATIC, HEADER, OBJECT, FILE_COUNT };

typedef struct {
    const char *name;
    const char *draft; /* in a hidden folder beside the final place, so that rename works */
} File;

static Error compile_and_link(Arena *arena, Worker *worker, const Choice *choice, const File *files)
{
    Compiled compiled;
    TRY(worker_compile(worker, arena, choice->record, choice->name, patience_seconds, &compiled));
    TRY(compiled.fault);
    TRY(file_write(files[OBJECT].draft, compiled.object.bytes, compiled.object.length));
    Error fault = success();
    TRY(link_shared(arena, compiled.object, files[OBJECT].draft, files[SHARED].name,
                    files[SHARED].draft, &fault));
    TRY(fault);
    return link_static(arena, compiled.object, files[OBJECT].draft, files[STATIC].draft);
}

static Error write_drafts(Arena *arena, Worker *worker, const Choice *choice, const File *files)
{
    const char *header = export_header(arena, choice->task, choice->name);
    TRY(file_write(files[HEADER].draft, header, strlen(header)));
    TRY(machine_lock(LOCK_TO_COMPILE));
    Error error = compile_and_link(arena, worker, choice, files);
    machine_unlock();
    return error;
}

static Error publish(Arena *arena, const File *files, const char *folder)
{
    for (int i = SHARED; i <= HEADER; i++) {
        const char *path = arena_format(arena, "%s/%s", folder, files[i].name);
        if (rename(files[i].draft, path) != 0)
            return failure("cannot write %s: %s", path, strerror(errno));
    }
    return success();
}

Error deliver_kernel(Arena *arena, Worker *worker, const Choice *choice, const char *folder,
                     Inspector *inspect)
{
    TRY(make_folders(folder));
    char *drafts = arena_format(arena, "%s/.kiln-export-XXXXXX", folder);
    if (!mkdtemp(drafts))
        return failure("cannot write in %s: %s", folder, strerror(errno));
    File files[FILE_COUNT] = {
        [SHARED] = {.name = arena_format(arena, "lib%s.so", choice->name)},
        [STATIC] = {.name = arena_format(arena, "lib%s.a", choice->name)},
        [HEADER] = {.name = arena_format(arena, "%s.h", choice->name)},
        [OBJECT] = {.name = arena_format(arena, "%s.o", choice->name)},
    };
    for (int i = 0; i < FILE_COUNT; i++)
        files[i].draft = arena_format(arena, "%s/%s", drafts, files[i].name);
    Error error = write_drafts(arena, worker, choice, files);
    if (!error.failed)
        error = inspect(choice, files[SHARED].draft);
    if (!error.failed)
        error = publish(arena, files, folder);
    for (int i = 0; i < FILE_COUNT; i++)
        unlink(files[i].draft);
    rmdir(drafts);
    return error;
}
