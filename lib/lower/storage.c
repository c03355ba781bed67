/* Where an element of a tensor lies: in which buffer, at which coordinates, at which offset. */
#include "base/integer.h"
#include "lower/passes.h"

static int64_t aligned_stride(const Buffer *buffer, int dimension, int64_t stride)
{
    const Stage *stage = buffer->stage;
    for (int i = 0; stage && i < stage->alignments.count; i++) {
        const Alignment *alignment = &stage->alignments.items[i];
        const Loop *own =
            stage->layout.count ? stage->layout.items[dimension] : stage->axes[dimension].loop;
        if (alignment->loop == own)
            stride += floor_modulo(alignment->offset - stride, alignment->factor);
    }
    return stride;
}

Error set_dense_strides(Ir *ir, Buffer *buffer)
{
    int64_t stride = 1;
    for (int i = buffer->rank - 1; i >= 0; i--) {
        stride = aligned_stride(buffer, i, stride);
        buffer->strides[i] = index_constant(ir, stride);
        if (__builtin_mul_overflow(stride, buffer->shape[i]->constant, &stride) ||
            stride > MOST_ELEMENTS)
            return failure("the buffer of %s would be larger than any memory", buffer->name);
    }
    buffer->elements = index_constant(ir, stride);
    return success();
}

Buffer *new_buffer(Ir *ir, const char *name, Type type, Storage storage, int64_t elements)
{
    Buffer *buffer = NEW(ir->arena, Buffer);
    *buffer = (Buffer){name, type, storage, .tensor = -1, .rank = 1};
    buffer->elements = buffer->shape[0] = index_constant(ir, elements);
    buffer->strides[0] = index_constant(ir, 1);
    return buffer;
}

static void shape_argument(Ir *ir, const Stage *stage)
{
    Buffer *buffer = stage->buffer;
    buffer->rank = stage->rank;
    buffer->elements = index_constant(ir, 1);
    for (int i = stage->rank - 1; i >= 0; i--) {
        buffer->shape[i] = stage->axes[i].extent;
        buffer->strides[i] = buffer->elements;
        buffer->elements = index_multiply(ir, buffer->shape[i], buffer->elements);
    }
    buffer->has_gaps = stage->strides[0];
    for (int i = 0; i < stage->rank && buffer->has_gaps; i++)
        buffer->strides[i] = stage->strides[i];
}

/* Folded storage has its slots outermost. */
static int dimension_stored_at(const Stage *stage, int place)
{
    if (!stage->folding.slots || place > stage->folding.axis)
        return place;
    return place == 0 ? stage->folding.axis : place - 1;
}

static int64_t stored_extent(const Stage *stage, int place)
{
    int dimension = dimension_stored_at(stage, place);
    if (stage->layout.count)
        return stage->layout.items[place]->extent;
    if (stage->folding.slots && place == 0)
        return stage->folding.replaces ? 1 : stage->folding.slots;
    return stage->nest ? stage->nest->spans[dimension].size : stage->axes[dimension].var->extent;
}

static Error shape_scratch(const Program *program, const Stage *stage)
{
    Buffer *buffer = stage->buffer;
    buffer->storage = stage->place == PLACE_CREATE ? STORAGE_CONSTANT : STORAGE_WORKER;
    buffer->rank = stage->layout.count ? stage->layout.count : stage->rank;
    const Target *target = &program->schedule->task->target;
    /* A GPU's shared memory is scarce, and padding its rows is left to storage_align. */
    int64_t lanes =
        target_is_gpu(target) ? 1 : larger(target->vector_bytes / type_info[buffer->type].bytes, 1);
    for (int i = 0; i < buffer->rank; i++) {
        int64_t extent = stored_extent(stage, i);
        /* Rows start on a vector, where that wastes less than half. A pack is read as it lies. */
        if (i == buffer->rank - 1 && 2 * extent > lanes && (!stage->layout.count || extent > lanes))
            extent = round_up(extent, lanes);
        buffer->shape[i] = index_constant(program->ir, extent);
    }
    return set_dense_strides(program->ir, buffer);
}

Error shape_buffers(Program *program)
{
    for (int i = 0; i < program->schedule->stages.count; i++) {
        const Stage *stage = program->schedule->stages.items[i];
        if (stage->buffer->tensor >= 0 || stage->view.whole)
            shape_argument(program->ir, stage);
        else if (stage->nest || stage->earlier)
            TRY(shape_scratch(program, stage));
        if (stage->earlier) {
            *stage->earlier = *stage->buffer;
            stage->earlier->original = stage->buffer;
        }
    }
    return success();
}

/* Cuts `value`, a value of `loop`, into the coordinates of the layout's loops that came from it. */
static void cut_into_layout(Ir *ir, const Stage *stage, const Loop *loop, const Index *value,
                            const Index **coordinates)
{
    for (int i = 0; i < stage->layout.count; i++) {
        if (stage->layout.items[i] == loop) {
            coordinates[i] = value;
            return;
        }
    }
    const Relation *split = stage->relations.items;
    while (split->whole != loop)
        split++;
    for (int i = split->parts.count - 1; i >= 0; i--) {
        int64_t extent = larger(split->parts.items[i]->extent, 1);
        cut_into_layout(ir, stage, split->parts.items[i],
                        i ? index_modulo(ir, value, extent) : value, coordinates);
        value = index_divide(ir, value, extent);
    }
}

static Buffer *kept_copy(Program *program, const Buffer *constant)
{
    for (int i = 0; i < program->kept.count; i++) {
        if (program->kept.items[i]->tensor == constant->tensor)
            return program->kept.items[i];
    }
    Buffer *copy = arena_copy(program->ir->arena, constant, sizeof *constant);
    copy->storage = STORAGE_CONSTANT;
    PUSH(program->ir->arena, program->kept, copy);
    return copy;
}

typedef struct {
    Program *program;
    const Nest *reader;
} Addressing;

/* Given the `coordinates` that it would have if the storage were not folded. */
static const Value *load_folded(Ir *ir, const Stage *stage, Buffer *buffer,
                                const Index *const *coordinates)
{
    const Index *indices[MAX_DIMENSIONS] = {0};
    for (int i = 0; i < stage->rank; i++)
        indices[i] = coordinates[dimension_stored_at(stage, i)];
    if (stage->folding.slots) {
        const Binding slice = {stage->axes[stage->folding.axis].var, indices[0]};
        indices[0] =
            stage->folding.replaces
                ? index_constant(ir, 0)
                : rewrite_index(&(Rewrite){ir, &slice, .binding_count = 1}, stage->folding.slot);
    }
    return value_load(ir, buffer, indices, stage->rank);
}

/* Of a tensor that a recurrence fills in steps, or of a view into one. */
static const Value *address_whole(const Rewrite *rewrite, const Value *load)
{
    const Stage *stage = load->buffer->stage;
    const Stage *whole = stage->view.whole ? stage->view.whole : stage;
    const Index *coordinates[MAX_DIMENSIONS] = {0};
    for (int i = 0; i < stage->rank; i++) {
        coordinates[i] = rewrite_index(rewrite, load->indices[i]);
        if (stage != whole)
            coordinates[i] = index_add(rewrite->ir, stage->view.origin[i], coordinates[i]);
    }
    bool is_earlier = stage != whole && !stage->body && !whole->folding.replaces;
    return load_folded(rewrite->ir, whole, is_earlier ? whole->earlier : whole->buffer,
                       coordinates);
}

static const Value *address_load(const Rewrite *rewrite, const Value *value)
{
    if (value->kind != VALUE_LOAD)
        return NULL;
    Ir *ir = rewrite->ir;
    const Addressing *addressing = rewrite->context;
    const Stage *stage = value->buffer->stage;
    if (stage->role == ROLE_CONST && !addressing->reader->in_create)
        return rewrite_load(rewrite, value, kept_copy(addressing->program, value->buffer));
    if (stage->view.whole || stage->earlier)
        return address_whole(rewrite, value);
    if (stage->role == ROLE_INPUT && (addressing->reader->reads_old >> value->buffer->tensor & 1))
        return rewrite_load(rewrite, value, old_copy(addressing->program, stage));
    if (stage->role != ROLE_LET)
        return NULL;
    const Index *coordinates[MAX_DIMENSIONS] = {0};
    for (int i = 0; i < stage->rank; i++) {
        const RegionAxis *span = &stage->nest->spans[i];
        const Index *index = index_subtract(ir, value->indices[i], span->base);
        coordinates[i] = index_divide(ir, rewrite_index(rewrite, index), span->step);
        if (span->kept > 0) { /* a window's storage is folded, so an element stays where it is */
            const Var *steps = stage->nest->host->levels.items[stage->nest->host_level].var;
            index =
                index_add_scaled(ir, coordinates[i], index_var(ir, steps), span->size - span->kept);
            coordinates[i] = index_modulo(ir, index, span->size);
        }
    }
    if (!stage->layout.count)
        return load_folded(ir, stage, value->buffer, coordinates);
    const Index *cut[MAX_DIMENSIONS] = {0};
    for (int i = 0; i < stage->rank; i++)
        cut_into_layout(ir, stage, stage->axes[i].loop, coordinates[i], cut);
    return value_load(ir, value->buffer, cut, stage->layout.count);
}

const Value *address_loads(Program *program, const Nest *reader, const Value *value)
{
    Addressing addressing = {program, reader};
    return rewrite_value(
        &(Rewrite){.ir = program->ir, .replace = address_load, .context = &addressing}, value);
}

static const Value *flatten_load(const Rewrite *rewrite, const Value *value)
{
    if (value->kind != VALUE_LOAD)
        return NULL;
    Ir *ir = rewrite->ir;
    Sum sum;
    sum_start(&sum, 0);
    for (int i = 0; i < value->index_count; i++) {
        const Index *index = rewrite_index(rewrite, value->indices[i]);
        const Index *stride = value->buffer->strides[i];
        if (index_is_constant(stride)) {
            sum_add(ir, &sum, index, stride->constant);
            continue;
        }
        /* Term by term, so that a tile's rows differ by a multiple of one product. */
        sum_add(ir, &sum, stride, index->constant);
        for (int j = 0; j < index->count; j++)
            sum_add(ir, &sum, index_multiply(ir, index_term(ir, index->parts[j].term), stride),
                    index->parts[j].coefficient);
    }
    const Index *offset = index_recombine(ir, sum_finish(ir, &sum));
    return value_load(ir, value->buffer, &offset, 1);
}

Error flatten_storage(Program *program)
{
    const Rewrite flatten = {.ir = program->ir, .replace = flatten_load};
    program->prepare = rewrite_stmt(&flatten, program->prepare);
    program->drive = rewrite_stmt(&flatten, program->drive);
    return success();
}
