#include "base/integer.h"
#include "lower/passes.h"

/* LLVM keeps what it can of such a buffer in registers, and spills the rest. */
enum { LARGEST_IN_REGISTERS = 8192 };

static const int64_t MOST_BYTES = INT64_C(1) << 60;

static int64_t buffer_bytes(const Buffer *buffer)
{
    return round_up(buffer->elements->constant * type_info[buffer->type].bytes, 64) + BUFFER_SLACK;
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
    if (value->kind == VALUE_LOAD && value->buffer->storage == STORAGE_REGISTERS &&
        !load_has_fixed_place(value))
        value->buffer->storage = STORAGE_WORKER;
}

static Buffers buffers_in(Arena *arena, const Stmt *stmt, Storage storage)
{
    Buffers all = stmt_buffers(arena, stmt);
    Buffers stored = {0};
    for (int i = 0; i < all.count; i++) {
        if (all.items[i]->storage == storage)
            PUSH(arena, stored, all.items[i]);
    }
    return stored;
}

static int64_t place_in_a_row(Buffers buffers)
{
    int64_t bytes = 0;
    for (int i = 0; i < buffers.count; i++) {
        buffers.items[i]->offset = bytes;
        bytes += buffer_bytes(buffers.items[i]);
    }
    return bytes;
}

typedef struct {
    Buffer *buffer;
    int first, last; /* the statements of `drive` that use it */
} Life;

typedef LIST(Life) Lives;

static void note_lives(Arena *arena, Buffers buffers, int statement, Lives *lives)
{
    for (int i = 0; i < buffers.count; i++) {
        int at = 0;
        while (at < lives->count && lives->items[at].buffer != buffers.items[i])
            at++;
        if (at == lives->count)
            PUSH(arena, *lives, (Life){buffers.items[i], statement, statement});
        lives->items[at].last = statement;
    }
}

/* Buffers that no statement of `drive` needs at the same time share memory. */
static int64_t place_by_lifetime(Arena *arena, const Stmt *drive, Storage storage)
{
    while (drive && drive->kind == STMT_ALLOCATE)
        drive = drive->body;
    Lives lives = {0};
    bool is_block = drive && drive->kind == STMT_BLOCK;
    for (int i = 0; i < (is_block ? drive->child_count : 1); i++)
        note_lives(arena, buffers_in(arena, is_block ? drive->children[i] : drive, storage), i,
                   &lives);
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

    program->constant_bytes = place_in_a_row(buffers_in(arena, both, STORAGE_CONSTANT));
    Buffers used = buffers_in(arena, program->drive, STORAGE_CONSTANT);
    program->kept.count = 0;
    for (int i = 0; i < used.count; i++) {
        if (used.items[i]->tensor >= 0)
            PUSH(arena, program->kept, used.items[i]);
    }
    program->shared_bytes = place_by_lifetime(arena, program->drive, STORAGE_SHARED);
    program->worker_bytes =
        larger(place_by_lifetime(arena, program->drive, STORAGE_WORKER),
               place_in_a_row(buffers_in(arena, program->prepare, STORAGE_WORKER)));
    if (program->worker_bytes > MOST_BYTES / program->workers)
        return failure("the workers' buffers would be larger than any memory");
    /* Whole pages, so that no prefetcher runs from one worker's scratch into the next one's. */
    program->shared_bytes = round_up(program->shared_bytes, 4096);
    program->worker_bytes = round_up(program->worker_bytes, 4096);
    return success();
}
