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
static void say_layout(Writer *writer, const BlockTiling *tiling, const Operand *operand,
                       const char *copy, int lanes)
{
    const Value *load = operand->load;
    const Stage *source = load->buffer->stage;
    int last = source->rank - 1;
    int run = last;
    while (run >= 0 && !runs_along_outputs(operand->sum, load->indices[run]))
        run--;
    if (run < 0 || run == last)
        return;
    const char *turned = "";
    if (!index_uses(load->indices[run], operand->sum->axes[tiling->column].var)) {
        say(writer, &writer->lines, "knob %s/layout = choice(straight, turned)", copy);
        say(writer, &writer->lines, "if %s/layout == straight: storage_align %s %s %d %d", copy,
            copy, axis_name(source, last - 1), 2 * lanes, lanes);
        turned = arena_format(writer->arena, "if %s/layout == turned: ", copy);
    }
    say(writer, &writer->lines, "%slayout %s%s%s %s", turned, copy,
        axis_names(writer->arena, source, 0, run),
        axis_names(writer->arena, source, run + 1, source->rank), axis_name(source, run));
    say(writer, &writer->lines, "%sstorage_align %s %s %d %d", turned, copy,
        axis_name(source, last), 2 * lanes, lanes);
}

/* Neighbouring threads take neighbouring vectors of the source, whatever the copy's layout. */
static void say_cooperation(Writer *writer, const BlockTiling *tiling, const Stage *source,
                            const char *copy, int lanes)
{
    const Stage *host = tiling->kernel->stage;
    const char *last = axis_name(source, source->rank - 1);
    Text splits = {.arena = writer->arena};
    for (int axis = 0; axis < host->rank; axis++) {
        if (tiling->tiled[axis])
            text_add(&splits, " %s", axis_name(host, axis));
    }
    say(writer, &writer->lines, "knob %s/vector = choice(%s)", copy,
        vector_choices(writer->arena, source->axes[source->rank - 1].var->extent, lanes));
    say(writer, &writer->lines, "split %s %s %s/vector -> %s fetch.lanes", copy, last, copy, last);
    say(writer, &writer->lines, "fuse %s%s -> fetch.all", copy,
        axis_names(writer->arena, source, 0, source->rank));
    say(writer, &writer->lines, "follow_fused_split %s fetch.all 1 %s%s -> fetch.step fetch.thread",
        copy, host->name, text_string(&splits));
    say(writer, &writer->lines, "bind %s fetch.thread threadIdx.x", copy);
    say(writer, &writer->lines, "unroll %s fetch.step", copy);
    say(writer, &writer->lines, "vectorize %s fetch.lanes", copy);
}

/* A tensor that several sums read has a copy for each. */
static const char *copy_name(const Writer *writer, const Operand *operand)
{
    const Stage *source = operand->load->buffer->stage;
    int readers = 0;
    for (int i = 0; i < writer->schedule->stages.count; i++) {
        const Stage *stage = writer->schedule->stages.items[i];
        readers += stage->reducer && stage_reads(writer->arena, stage, stage->body, source);
    }
    return readers > 1
               ? arena_format(writer->arena, "%s.shared.%s", source->name, operand->sum->name)
               : arena_format(writer->arena, "%s.shared", source->name);
}

void write_fetches(Writer *writer, const BlockTiling *tiling, const Stage *sum, const char *name)
{
    const char *buffers = NULL;
    for (int i = 0; i < tiling->operands.count; i++) {
        const Operand *operand = &tiling->operands.items[i];
        if (operand->sum != sum || !operand->staged)
            continue;
        const Stage *source = operand->load->buffer->stage;
        const char *copy = copy_name(writer, operand);
        Type type = staged_type(operand);
        int lanes = writer->target->vector_bytes / type_info[type].bytes;
        if (source->body)
            lanes = (int)smaller(lanes, stage_lanes(writer->schedule, source));
        bool widens = type != source->buffer->type;
        say(writer, &writer->lines, "cache_read %s %s%s%s -> %s", source->name, name,
            widens ? " as " : "", widens ? type_info[type].name : "", copy);
        say(writer, &writer->lines, "compute_at %s %s round.all", copy, name);
        say(writer, &writer->lines, "scope %s shared", copy);
        say_layout(writer, tiling, operand, copy, lanes);
        say_cooperation(writer, tiling, source, copy, lanes);
        buffers = buffers ? buffers : say_knob(writer, sum, "buffers", "single, double");
        say(writer, &writer->lines, "if %s == double: double_buffer %s", buffers, copy);
    }
}
