#include "export/deliver.h"

#include "artifact/link.h"
#include "base/draft.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/text.h"
#include "base/version.h"
#include "export/header.h"
#include "export/names.h"
#include "export/python.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Far above what `build` allows by default: a winner is worth waiting for on a busy machine. */
static const double patience_seconds = 600;

enum { LARGEST_OBJECT = 1 << 30 };

typedef struct {
    Arena *arena;
    Exporter *exporter;
    const Fleet *fleet;
    const char *drafts; /* a hidden folder; not in /tmp, which may forbid dlopen */
    Strings made;       /* the paths of all files there */
    LIST(NewFile) finished;
    Strings member_libraries;
    const char *library;
    bool openmp; /* whether that needs libgomp */
} Parcel;

static const char *draft(Parcel *parcel, const char *name)
{
    const char *path = arena_format(parcel->arena, "%s/%s", parcel->drafts, name);
    PUSH(parcel->arena, parcel->made, path);
    return path;
}

static void finish(Parcel *parcel, const char *name, const char *bytes, size_t length,
                   bool executable)
{
    const char *path = arena_format(parcel->arena, "%s/%s", parcel->exporter->folder, name);
    PUSH(parcel->arena, parcel->finished, (NewFile){path, bytes, length, executable});
}

static Error finish_library(Parcel *parcel, const char *path, bool executable)
{
    char *bytes = NULL;
    size_t length = 0;
    TRY(file_read(parcel->arena, path, LARGEST_OBJECT, &bytes, &length));
    finish(parcel, basename(path), bytes, length, executable);
    return success();
}

/* A failure is the same whoever is to blame. */
static Error link_library(Arena *arena, Code object, const char *object_path, const char *soname,
                          const char *path)
{
    Error fault = success();
    TRY(link_shared(arena, object, object_path, soname, path, &fault));
    return fault;
}

/* The prefix of a member's symbols. Several are called through forwarders of the fleet's name. */
static const char *member_name(Arena *arena, const Fleet *fleet, int member)
{
    if (fleet->members.count == 1)
        return fleet->name;
    char *name =
        arena_format(arena, "%s_%s", fleet->name, fleet->members.items[member].task->target.cpu);
    for (char *mark = name; (mark = strpbrk(mark, "-."));)
        *mark = '_';
    /* A hypervisor may hide features, so two members can have one CPU's name. */
    return arena_format(arena, "%s_%d", name, member);
}

/* One of several also gets a library of its own, since the fleet's would run only the best. */
static Error compile_member(Parcel *parcel, int member, Code *object, const char **path)
{
    Arena *arena = parcel->arena;
    const char *name = member_name(arena, parcel->fleet, member);
    CodeForm form = parcel->exporter->without_openmp ? CODE_WITHOUT_OPENMP : CODE_OBJECT;
    Compiled compiled;
    TRY(worker_compile(&parcel->exporter->worker, arena,
                       parcel->fleet->members.items[member].record, name, form, patience_seconds,
                       &compiled));
    TRY(compiled.fault);
    *object = compiled.object;
    *path = draft(parcel, arena_format(arena, "%s.member.o", name));
    TRY(file_write(*path, object->bytes, object->length));
    if (parcel->fleet->members.count == 1)
        return success();
    const char *library = draft(parcel, arena_format(arena, "%s.member.so", name));
    PUSH(arena, parcel->member_libraries, library);
    return link_library(arena, *object, *path, NULL, library);
}

static Error compile_fleet(Parcel *parcel, const char *path, Code *object)
{
    Arena *arena = parcel->arena;
    const Fleet *fleet = parcel->fleet;
    Strings parts = {0};
    Strings prefixes = {0};
    for (int i = 0; i < fleet->members.count; i++) {
        const char *part = NULL;
        TRY(compile_member(parcel, i, object, &part));
        PUSH(arena, parts, part);
        PUSH(arena, prefixes, member_name(arena, fleet, i));
    }
    if (fleet->members.count == 1)
        return file_write(path, object->bytes, object->length);
    Code forwarders;
    Strings exported;
    TRY(compile_forwarders(arena, fleet->members.items[0].task, fleet->name, &prefixes, &forwarders,
                           &exported));
    const char *forwarders_path = draft(parcel, "fleet.forwarders.o");
    TRY(file_write(forwarders_path, forwarders.bytes, forwarders.length));
    PUSH(arena, parts, forwarders_path);
    TRY(link_merged(arena, forwarders, &parts, &exported, path));
    char *merged = NULL;
    TRY(file_read(arena, path, LARGEST_OBJECT, &merged, &object->length));
    object->bytes = merged;
    return success();
}

static Error draft_libraries(Parcel *parcel)
{
    Arena *arena = parcel->arena;
    const char *name = parcel->fleet->name;
    const char *object_path = draft(parcel, arena_format(arena, "%s.o", name));
    Code object = {0};
    TRY(compile_fleet(parcel, object_path, &object));
    parcel->openmp = needs_openmp(object);
    const char *soname = arena_format(arena, "lib%s.so", name);
    parcel->library = draft(parcel, soname);
    TRY(link_library(arena, object, object_path, soname, parcel->library));
    TRY(finish_library(parcel, parcel->library, true));
    const char *archive = draft(parcel, arena_format(arena, "lib%s.a", name));
    TRY(link_static(arena, object, object_path, archive));
    return finish_library(parcel, archive, false);
}

/* It names no path, so the folder may be moved and may be called anything. */
static const char *pkg_config_text(const Parcel *parcel)
{
    const char *name = parcel->fleet->name;
    return arena_format(parcel->arena,
                        "includedir=${pcfiledir}\nlibdir=${pcfiledir}\n\n"
                        "Name: %s\nDescription: A kernel generated by kiln\nVersion: %s\n"
                        "Cflags: -I${includedir}\nLibs: -L${libdir} -l%s\nLibs.private: %s-lm\n",
                        name, KILN_VERSION, name, parcel->openmp ? "-lgomp " : "");
}

static void draft_descriptions(Parcel *parcel)
{
    Arena *arena = parcel->arena;
    const Fleet *fleet = parcel->fleet;
    const struct {
        const char *stem, *extension, *text;
    } files[] = {
        {fleet->name, "h", export_header(arena, fleet, parcel->openmp)},
        {fleet->name, "pc", pkg_config_text(parcel)},
        {python_module_name(arena, fleet->name), "py", export_python(arena, fleet)},
    };
    /* NumPy's arrays are not in a GPU's memory. */
    int count = COUNT(files) - target_is_gpu(&fleet->members.items[0].task->target);
    for (int i = 0; i < count; i++) {
        const char *name = arena_format(arena, "%s.%s", files[i].stem, files[i].extension);
        finish(parcel, name, files[i].text, strlen(files[i].text), false);
    }
}

/* The member that `create` picks here is judged in the very library that is to be delivered. */
static Error inspect_members(const Parcel *parcel)
{
    const Fleet *fleet = parcel->fleet;
    Inspector *inspect = parcel->exporter->inspect;
    bool judged = false;
    int next = 0;
    for (; next < fleet->members.count && !judged; next++)
        TRY(inspect(&fleet->members.items[next], parcel->library, fleet->name, &judged));
    for (; next < fleet->members.count; next++)
        TRY(inspect(&fleet->members.items[next], parcel->member_libraries.items[next],
                    member_name(parcel->arena, fleet, next), &judged));
    return success();
}

/* Python trusts its compiled copy of a module while the size and the second of the last change are
 * the same, so a module is dated after the one that it replaces. */
static Error publish(const Parcel *parcel)
{
    const char *module = arena_format(parcel->arena, "%s/%s.py", parcel->exporter->folder,
                                      python_module_name(parcel->arena, parcel->fleet->name));
    struct stat old;
    struct stat new;
    bool replaces = stat(module, &old) == 0 && S_ISREG(old.st_mode);
    TRY(files_write(parcel->finished.items, parcel->finished.count));
    if (replaces && stat(module, &new) == 0 && new.st_mtime <= old.st_mtime)
        utimensat(AT_FDCWD, module, (struct timespec[]){new.st_atim, {.tv_sec = old.st_mtime + 1}},
                  0);
    return success();
}

static Error make_and_publish(Parcel *parcel)
{
    TRY(machine_lock(LOCK_TO_COMPILE));
    Error error = draft_libraries(parcel);
    machine_unlock();
    TRY(error);
    draft_descriptions(parcel);
    TRY(inspect_members(parcel));
    return publish(parcel);
}

Error deliver_fleet(Arena *arena, Exporter *exporter, const Fleet *fleet)
{
    TRY(make_folders(exporter->folder));
    char *drafts = arena_format(arena, "%s/.kiln-export-XXXXXX", exporter->folder);
    if (!mkdtemp(drafts))
        return failure("cannot write in %s: %s", exporter->folder, strerror(errno));
    Parcel parcel = {.arena = arena, .exporter = exporter, .fleet = fleet, .drafts = drafts};
    Error error = make_and_publish(&parcel);
    for (int i = 0; i < parcel.made.count; i++)
        unlink(parcel.made.items[i]);
    rmdir(drafts);
    return error;
}
