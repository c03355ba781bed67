#include "base/integer.h"
#include "lower/passes.h"

/* LLVM keeps what it can of such a buffer in registers, and spills the rest. */
enum { LARGEST_IN_REGISTERS = 8192 };

static const int64_t MOST_BYTES = INT64_C(1) << 60;

static int64_t buffer_bytes(const Buffer *buffer)
{
    return round_up(buffer->elements->constant * type_info[buffer->type].bytes, LINE_BYTES) +
           BUFFER_SLACK;
}

static void propose_registers(const Stmt *stmt, void *unused)
{
    (void)unused;
    if (stmt->kind == STMT_ALLOCATE && stmt->buffer->storage == STORAGE_WORKER &&
        buffer_bytes(stmt->buffer) <= LARGEST_IN_REGISTERS)
        stmt->buffer->storage = STORAGE_REGISTERS;
}

static void refuse_varying_load(const Value *value, void *unused)
{
    (void)unused;
    Buffer *buffer = value->kind == VALUE_LOAD ? buffer_memory(value->buffer) : NULL;
    if (buffer && buffer->storage == STORAGE_REGISTERS &&
        (buffer != value->buffer || !load_has_fixed_place(value)))
        buffer->storage = STORAGE_WORKER;
}

typedef struct {
    Buffer *buffer;
    int first, last; /* the statements that use it */
} Life;

typedef LIST(Life) Lives;

static Lives find_lives(Arena *arena, const Stmt *const *stmts, int count, Storage storage)
{
    Lives lives = {0};
    for (int step = 0; step < count; step++) {
        Buffers buffers = stmt_buffers(arena, stmts[step]);
        for (int i = 0; i < buffers.count; i++) {
            Buffer *buffer = buffer_memory(buffers.items[i]);
            if (buffer->storage != storage)
                continue;
            int at = 0;
            while (at < lives.count && lives.items[at].buffer != buffer)
                at++;
            if (at == lives.count)
                PUSH(arena, lives, (Life){buffer, step, step});
            lives.items[at].last = step;
        }
    }
    return lives;
}

/* Gives offsets to the buffers of `storage` that `stmts` use, and returns the bytes that they take.
 * Those that no statement needs at the same time share memory. */
static int64_t place(Arena *arena, const Stmt *const *stmts, int count, Storage storage)
{
    Lives lives = find_lives(arena, stmts, count, storage);
    int64_t bytes = 0;
    for (int i = 0; i < lives.count; i++) {
        Buffer *buffer = lives.items[i].buffer;
        buffer->offset = 0;
        for (int j = 0; j < i; j++) {
            const Buffer *other = lives.items[j].buffer;
            if (lives.items[j].last >= lives.items[i].first &&
                other->offset < buffer->offset + buffer_bytes(buffer) &&
                buffer->offset < other->offset + buffer_bytes(other)) {
                buffer->offset = other->offset + buffer_bytes(other);
                j = -1;
            }
        }
        bytes = larger(bytes, buffer->offset + buffer_bytes(buffer));
    }
    return bytes;
}

Error place_buffers(Program *program)
{
    Arena *arena = program->ir->arena;
    const Stmt *both = stmt_pair(program->ir, program->prepare, program->drive);
    visit_stmt(both, propose_registers, NULL);
    visit_stmt_values(both, refuse_varying_load, NULL);

    program->constant_bytes = place(arena, &both, 1, STORAGE_CONSTANT);
    Buffers used = stmt_buffers(arena, both);
    if (!HOLDS(used, program->verdict))
        program->verdict = NULL;
    program->kept.count = 0;
    for (int i = 0; i < used.count; i++) {
        if (used.items[i]->storage == STORAGE_CONSTANT && used.items[i]->tensor >= 0)
            PUSH(arena, program->kept, used.items[i]);
    }
    const Stmt *drive = program->drive;
    while (drive && drive->kind == STMT_ALLOCATE)
        drive = drive->body;
    int count = drive && drive->kind == STMT_BLOCK ? drive->child_count : 1;
    const Stmt *const *phases = count > 1 ? drive->children : &drive;
    program->shared_bytes = place(arena, phases, count, STORAGE_SHARED);
    program->worker_bytes = larger(place(arena, phases, count, STORAGE_WORKER),
                                   place(arena, &program->prepare, 1, STORAGE_WORKER));
    if (program->worker_bytes > MOST_BYTES / program->workers)
        return failure("the workers' buffers would be larger than any memory");
    /* Whole pages, so that no prefetcher runs from one worker's scratch into the next one's. */
    program->shared_bytes = round_up(program->shared_bytes, PAGE_BYTES);
    program->worker_bytes = round_up(program->worker_bytes, PAGE_BYTES);
    return success();
}
