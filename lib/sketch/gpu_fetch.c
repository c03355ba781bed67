/* The copies in shared memory that a block's threads fetch together. */
#include "base/integer.h"
#include "sketch/gpu.h"

static bool runs_along_outputs(const Stage *sum, const Index *index)
{
    for (int axis = 0; axis < sum->rank; axis++) {
        int64_t stride = 0;
        if (sum->axes[axis].var->extent > 1 && index_stride(index, sum->axes[axis].var, &stride) &&
            stride != 0)
            return true;
    }
    return false;
}

/* A thread reads a run of elements along its outputs. If that is not the copy's last dimension,
 * the copy may be turned so that it is. Either way, rows that are an odd number of vectors long
 * spread over all the banks. */
static void write_layout(Builder builder, const BlockTiling *tiling, const Operand *operand,
                         const Stage *copy, int lanes)
{
    const Value *load = operand->load;
    int last = copy->rank - 1;
    int run = last;
    while (run >= 0 && !runs_along_outputs(operand->sum, load->indices[run]))
        run--;
    if (run < 0 || run == last)
        return;
    if (!index_uses(load->indices[run], operand->sum->axes[tiling->column].var)) {
        KnobRef layout = sketch_knob(builder, copy, "layout", KEYWORDS("straight", "turned"));
        sketch_storage_align(when(builder, layout, "straight"), axis_loop(copy, last - 1),
                             2 * lanes, lanes);
        builder = when(builder, layout, "turned");
    }
    sketch_layout(builder, JOIN(axis_loops(copy, 0, run), axis_loops(copy, run + 1, copy->rank),
                                LOOPS(axis_loop(copy, run))));
    sketch_storage_align(builder, axis_loop(copy, last), 2 * lanes, lanes);
}

/* Neighbouring threads take neighbouring vectors of the source, whatever the copy's layout. */
static void write_cooperation(const Sketcher *sketcher, const BlockTiling *tiling,
                              const Stage *copy, int width)
{
    enum { THREAD_FACTOR = 1 }; /* of the host's splits */
    Builder builder = sketcher->loops;
    const Stage *host = tiling->unit->stage;
    LoopList tiled = {0};
    for (int axis = 0; axis < host->rank; axis++) {
        if (tiling->tiled[axis])
            add_loop(&tiled, axis_loop(host, axis));
    }
    int last = copy->rank - 1;
    LoopRef lanes = sketch_split_inner(builder, axis_loop(copy, last),
                                       offer_vector(sketcher, copy, last, width), "fetch.lanes");
    LoopRef all = sketch_fuse(builder, axis_loops(copy, 0, copy->rank), "fetch.all");
    LoopList parts =
        sketch_follow_fused_split(builder, all, THREAD_FACTOR, tiled, "fetch.step", "fetch.thread");
    sketch_bind(builder, parts.items[1], THREAD_X);
    sketch_unroll(builder, LOOPS(parts.items[0]));
    sketch_vectorize(builder, lanes);
}

/* A tensor that several sums read has a copy for each. */
static const Stage *shared_copy(const Sketcher *sketcher, const Operand *operand)
{
    const Stage *source = operand->load->buffer->stage;
    int readers = 0;
    for (int i = 0; i < sketcher->schedule->stages.count; i++) {
        const Stage *stage = sketcher->schedule->stages.items[i];
        readers += stage->reducer && stage_reads(sketcher->arena, stage, stage->body, source);
    }
    const Stage *copy = derived_stage(sketcher->loops, source, "shared");
    return readers > 1 ? derived_stage(sketcher->loops, copy, operand->sum->name) : copy;
}

void write_fetches(const Sketcher *sketcher, const BlockTiling *tiling, const Stage *sum,
                   LoopRef round)
{
    Builder builder = sketcher->loops;
    KnobRef buffers = {0};
    for (int i = 0; i < tiling->operands.count; i++) {
        const Operand *operand = &tiling->operands.items[i];
        if (operand->sum != sum || !operand->staged)
            continue;
        const Stage *source = operand->load->buffer->stage;
        const Stage *copy = shared_copy(sketcher, operand);
        Type type = staged_type(operand);
        int lanes = sketcher->target->vector_bytes / type_info[type].bytes;
        if (source->body)
            lanes = (int)smaller(lanes, stage_lanes(sketcher->schedule, source));
        sketch_cache_read(builder, source, round.stage, type, copy);
        sketch_compute_at(builder, copy, round);
        sketch_scope_shared(builder, copy);
        write_layout(builder, tiling, operand, copy, lanes);
        write_cooperation(sketcher, tiling, copy, lanes);
        if (!buffers.name)
            buffers = sketch_knob(builder, sum, "buffers", KEYWORDS("single", "double"));
        sketch_double_buffer(when(builder, buffers, "double"), copy);
    }
}
