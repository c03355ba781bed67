/* Buffers in a GPU's shared memory and registers. */
#include "base/integer.h"
#include "lower/gpu/passes.h"

Error add_copies(Ir *ir, Buffer *buffer, int64_t copies)
{
    int64_t stride = buffer->elements->constant;
    if (buffer->storage == STORAGE_BLOCK)
        stride = round_up(stride, WIDEST_MOVE / type_info[buffer->type].bytes);
    if (buffer->rank == MAX_DIMENSIONS || stride > MOST_ELEMENTS / copies)
        return failure("the buffer of %s is too large to have copies", buffer->name);
    for (int i = buffer->rank++; i > 0; i--) {
        buffer->shape[i] = buffer->shape[i - 1];
        buffer->strides[i] = buffer->strides[i - 1];
    }
    buffer->shape[0] = index_constant(ir, copies);
    buffer->strides[0] = index_constant(ir, stride);
    buffer->elements = index_constant(ir, stride * copies);
    return success();
}

typedef struct {
    const Buffer *buffer;
    const Index *copy;
} Choice;

static const Value *choose_in_load(const Rewrite *rewrite, const Value *value)
{
    const Choice *choice = rewrite->context;
    if (value->kind != VALUE_LOAD || value->buffer != choice->buffer)
        return NULL;
    const Index *indices[MAX_DIMENSIONS] = {choice->copy};
    for (int i = 0; i < value->index_count; i++)
        indices[i + 1] = rewrite_index(rewrite, value->indices[i]);
    return value_load(rewrite->ir, value->buffer, indices, value->index_count + 1);
}

const Stmt *choose_copy(Ir *ir, const Stmt *stmt, const Buffer *buffer, const Index *copy)
{
    Choice choice = {buffer, copy};
    return rewrite_stmt(&(Rewrite){.ir = ir, .replace = choose_in_load, .context = &choice}, stmt);
}

/* The most that is allocated at one time. */
static int64_t local_bytes(const Stmt *stmt)
{
    if (!stmt)
        return 0;
    int64_t bytes = larger(local_bytes(stmt->body), local_bytes(stmt->otherwise));
    for (int i = 0; i < stmt->child_count; i++)
        bytes = larger(bytes, local_bytes(stmt->children[i]));
    bool own = stmt->kind == STMT_ALLOCATE && stmt->buffer->storage == STORAGE_THREAD;
    return bytes + (own ? buffer_size(stmt->buffer) : 0);
}

Error place_on_chip(Program *program)
{
    set_launch_bodies(program);
    for (int i = 0; i < program->launches.count; i++) {
        Launch *launch = &program->launches.items[i];
        Buffers buffers = stmt_buffers(program->ir->arena, launch->body);
        for (int j = 0; j < buffers.count; j++) {
            if (buffers.items[j]->storage != STORAGE_BLOCK)
                continue;
            buffers.items[j]->offset = launch->shared_bytes;
            launch->shared_bytes += round_up(buffer_size(buffers.items[j]), WIDEST_MOVE);
        }
        launch->local_bytes = local_bytes(launch->body);
    }
    return success();
}
