#include "artifact/artifact.h"

#include "artifact/link.h"
#include "base/clock.h"
#include "base/lock.h"
#include "base/version.h"
#include "record/embed.h"
#include "store/store.h"

#include <llvm-c/Core.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

static double seconds_left(const ArtifactBuilder *builder)
{
    return builder->deadline == 0 ? INFINITY : builder->deadline - unix_seconds();
}

static json_t *describe(Arena *arena, Id id)
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned patch = 0;
    LLVMGetVersion(&major, &minor, &patch);
    const char *built_by =
        arena_format(arena, "kiln %s, LLVM %u.%u.%u", KILN_VERSION, major, minor, patch);
    return json_pack("{s:s, s:s}", "id", id.hex, "built_by", built_by);
}

/* Puts one library in the store, or an `error` in the record. */
static Error build_library(ArtifactBuilder *builder, Arena *arena, json_t *record, CodeForm form,
                           Id *id)
{
    double left = seconds_left(builder);
    builder->expired = left <= 0;
    if (builder->expired)
        return success();
    Compiled compiled;
    /* One prefix for all, so that the id covers the code and not the kernel's name. */
    TRY(worker_compile(&builder->worker, arena, record, "kernel", form,
                       fmin(builder->timeout, left), &compiled));
    if (compiled.fault.failed) {
        builder->expired = compiled.kind == FAULT_BUILD_TIMEOUT && left < builder->timeout;
        record_fail(record, PIPE_BUILD, compiled.kind, compiled.fault.message);
        return success();
    }
    *id = id_of_bytes(compiled.object.bytes, compiled.object.length);
    const char *path = NULL;
    TRY(store_path(arena, *id, ".so", &path));
    if (store_has(path))
        return success();
    const char *temporary = NULL;
    TRY(store_temporary(arena, &temporary));
    Error error = link_shared(arena, compiled.object, NULL, temporary);
    if (!error.failed)
        return store_commit(temporary, path);
    unlink(temporary);
    /* Only for this is the object to blame. */
    if (!strstr(error.message, "undefined reference"))
        return error;
    record_fail(record, PIPE_BUILD, FAULT_COMPILE, error.message);
    return success();
}

static bool wants_emulation(const ArtifactBuilder *builder, const json_t *record)
{
    const Task *task = NULL;
    if (builder->never_emulate || task_from_record(record, &task).failed ||
        !target_is_gpu(&task->target))
        return false;
    return builder->emulate || target_runs_here(&task->target).failed;
}

static Error add_emulation(const ArtifactBuilder *builder, Arena *arena, json_t *record, Id id)
{
    json_t *stand_in = json_pack("{s:{s:s}}", "artifact", "id", id.hex);
    Error error = builder->embed ? embed_code(arena, stand_in) : success();
    json_object_set(json_object_get(record, "artifact"), "emulation",
                    json_object_get(stand_in, "artifact"));
    json_decref(stand_in);
    return error;
}

static Error build_locked(ArtifactBuilder *builder, Arena *arena, json_t *record)
{
    Id id = {0};
    Id emulation = {0};
    bool emulates = wants_emulation(builder, record);
    TRY(build_library(builder, arena, record, CODE_CANDIDATE, &id));
    if (emulates && !record_failed(record))
        TRY(build_library(builder, arena, record, CODE_EMULATION, &emulation));
    if (builder->expired || record_failed(record))
        return success();
    json_object_set_new(record, "artifact", describe(arena, id));
    if (emulates)
        TRY(add_emulation(builder, arena, record, emulation));
    if (!builder->embed)
        return success();
    TRY(embed_code(arena, record));
    return embed_inputs(arena, record);
}

Error build_artifact(ArtifactBuilder *builder, Arena *arena, json_t *record)
{
    builder->expired = seconds_left(builder) <= 0;
    if (builder->expired)
        return success();
    TRY(machine_lock(LOCK_TO_COMPILE));
    Error error = build_locked(builder, arena, record);
    machine_unlock();
    return error;
}
