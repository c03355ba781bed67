/* The one place where a sketch's steps are spelled. */
#include "base/text.h"
#include "sketch/builder.h"

#include <inttypes.h>

#define FORMAT(builder, ...) arena_format((builder).draft->arena, __VA_ARGS__)

static const char *const level_names[MOST_PARTS] = {".0", ".1", ".2", ".3"};

/* Each after a space. */
static const char *spell_loops(Builder builder, const LoopList *loops)
{
    Text text = {.arena = builder.draft->arena};
    for (int i = 0; i < loops->count; i++)
        text_add(&text, " %s", loops->items[i].name);
    return text_string(&text);
}

static const char *spell_amount(Builder builder, Amount amount)
{
    static const char *const modes[] = {
        [SPLIT_INNER] = "", [SPLIT_OUTER] = "outer ", [SPLIT_EVEN] = "even "};
    if (amount.times.name)
        return FORMAT(builder, "%s%s*%s", modes[amount.kind], amount.knob.name, amount.times.name);
    if (amount.knob.name && amount.number)
        return FORMAT(builder, "%s%" PRId64 "*%s", modes[amount.kind], amount.number,
                      amount.knob.name);
    return amount.knob.name ? FORMAT(builder, "%s%s", modes[amount.kind], amount.knob.name)
                            : FORMAT(builder, "%s%" PRId64, modes[amount.kind], amount.number);
}

static const char *spell_widening(Builder builder, const Stage *source, Type type)
{
    bool same = type == SAME_TYPE || type == source->buffer->type;
    return same ? "" : FORMAT(builder, " as %s", type_info[type].name);
}

static LoopList name_parts(Builder builder, LoopRef loop, const char *const *names, int most)
{
    LoopList parts = {0};
    for (int i = 0; i < most && names[i]; i++) {
        bool suffix = !*names[i] || *names[i] == '.';
        add_loop(&parts,
                 (LoopRef){loop.stage, FORMAT(builder, "%s%s", suffix ? loop.name : "", names[i])});
    }
    return parts;
}

LoopList sketch_split(Builder builder, LoopRef loop, Split split)
{
    Text factors = {.arena = builder.draft->arena};
    int count = 0;
    for (; count < COUNT(split.factors); count++) {
        if (!split.factors[count].number && !split.factors[count].knob.name)
            break;
        text_add(&factors, " %s", spell_amount(builder, split.factors[count]));
    }
    bool named = split.names[0];
    LoopList parts = named ? name_parts(builder, loop, split.names, MOST_PARTS)
                           : name_parts(builder, loop, level_names, count + 1);
    builder_write(builder, "split %s %s%s%s%s", loop.stage->name, loop.name, text_string(&factors),
                  named ? " ->" : "", named ? spell_loops(builder, &parts) : "");
    return parts;
}

LoopRef sketch_split_inner(Builder builder, LoopRef loop, Amount factor, const char *name)
{
    return loop.stage ? sketch_split(builder, loop, (Split){{factor}, {"", name}}).items[1] : loop;
}

LoopRef sketch_split_outer(Builder builder, LoopRef loop, Amount factor, const char *name)
{
    return sketch_split(builder, loop, (Split){{factor}, {name, ""}}).items[0];
}

LoopList sketch_follow_split(Builder builder, LoopRef loop, LoopRef followed, int levels)
{
    LoopList parts = name_parts(builder, loop, level_names, levels);
    builder_write(builder, "follow_split %s %s %s %s ->%s", loop.stage->name, loop.name,
                  followed.stage->name, followed.name, spell_loops(builder, &parts));
    return parts;
}

LoopList sketch_follow_fused_split(Builder builder, LoopRef loop, int level, LoopList followed,
                                   const char *outer, const char *inner)
{
    LoopList parts = name_parts(builder, loop, (const char *[]){outer, inner}, 2);
    builder_write(builder, "follow_fused_split %s %s %d %s%s ->%s", loop.stage->name, loop.name,
                  level, followed.items[0].stage->name, spell_loops(builder, &followed),
                  spell_loops(builder, &parts));
    return parts;
}

static void write_on_loops(Builder builder, const char *verb, LoopList loops, const char *rest)
{
    if (loops.count > 0)
        builder_write(builder, "%s %s%s%s", verb, loops.items[0].stage->name,
                      spell_loops(builder, &loops), rest);
}

LoopRef sketch_fuse(Builder builder, LoopList loops, const char *name)
{
    write_on_loops(builder, "fuse", loops, FORMAT(builder, " -> %s", name));
    return (LoopRef){loops.count > 0 ? loops.items[0].stage : NULL, name};
}

void sketch_reorder(Builder builder, LoopList loops)
{
    write_on_loops(builder, "reorder", loops, "");
}

void sketch_parallel(Builder builder, LoopRef loop)
{
    write_on_loops(builder, "parallel", LOOPS(loop), "");
}

void sketch_vectorize(Builder builder, LoopRef loop)
{
    write_on_loops(builder, "vectorize", LOOPS(loop), "");
}

void sketch_unroll(Builder builder, LoopList loops)
{
    write_on_loops(builder, "unroll", loops, "");
}

void sketch_bind(Builder builder, LoopRef loop, Thread thread)
{
    write_on_loops(builder, "bind", LOOPS(loop), FORMAT(builder, " %s", thread_names[thread]));
}

void sketch_tensorize(Builder builder, LoopRef loop, const Intrinsic *intrinsic)
{
    write_on_loops(builder, "tensorize", LOOPS(loop), FORMAT(builder, " %s", intrinsic->name));
}

void sketch_pragma(Builder builder, const Stage *stage, const char *pragma, Amount amount)
{
    builder_write(builder, "pragma %s %s %s", stage->name, pragma, spell_amount(builder, amount));
}

void sketch_compute_at(Builder builder, const Stage *stage, LoopRef loop)
{
    builder_write(builder, "compute_at %s %s %s", stage->name, loop.stage->name, loop.name);
}

void sketch_compute_inline(Builder builder, const Stage *stage)
{
    builder_write(builder, "compute_inline %s", stage->name);
}

void sketch_compute_create(Builder builder, const Stage *stage)
{
    builder_write(builder, "compute_create %s", stage->name);
}

void sketch_compute_with(Builder builder, const Stage *stage, const Stage *host)
{
    builder_write(builder, "compute_with %s %s", stage->name, host->name);
}

void sketch_share_loops(Builder builder, const Stage *output, LoopRef last)
{
    builder_write(builder, "compute_with %s %s %s", output->name, last.stage->name, last.name);
}

void sketch_slide(Builder builder, const Stage *stage)
{
    builder_write(builder, "slide %s", stage->name);
}

void sketch_double_buffer(Builder builder, const Stage *stage)
{
    builder_write(builder, "double_buffer %s", stage->name);
}

const Stage *derived_stage(Builder builder, const Stage *stage, const char *suffix)
{
    Stage *derived = arena_copy(builder.draft->arena, stage, sizeof *stage);
    derived->name = FORMAT(builder, "%s.%s", stage->name, suffix);
    return derived;
}

void sketch_copy(Builder builder, CopyOrder order, const Stage *source, const Stage *reader,
                 Type type, const Stage *copy)
{
    builder_write(builder, "%s %s %s%s -> %s", order == READER_ORDER ? "pack" : "cache_read",
                  source->name, reader->name, spell_widening(builder, source, type), copy->name);
}

void sketch_common_copy(Builder builder, CopyOrder order, const Stage *source,
                        const Stages *readers, const Stage *copy)
{
    Text names = {.arena = builder.draft->arena};
    for (int i = 0; i < readers->count; i++)
        text_add(&names, " %s", readers->items[i]->name);
    builder_write(builder, "%s %s%s -> %s", order == READER_ORDER ? "pack" : "cache_read",
                  source->name, text_string(&names), copy->name);
}

void sketch_shared_copy(Builder builder, const Stage *source, LoopRef at, Type type,
                        const Stage *copy)
{
    sketch_copy(builder, SOURCE_ORDER, source, at.stage, type, copy);
    sketch_compute_at(builder, copy, at);
    builder_write(builder, "scope %s shared", copy->name);
}

const Stage *sketch_cache_write(Builder builder, const Stage *stage)
{
    const Stage *local = derived_stage(builder, stage, "local");
    builder_write(builder, "cache_write %s -> %s", stage->name, local->name);
    return local;
}

const Stage *sketch_rfactor(Builder builder, LoopRef loop, bool first)
{
    const Stage *partial = derived_stage(builder, loop.stage, "partial");
    write_on_loops(builder, "rfactor", LOOPS(loop),
                   FORMAT(builder, "%s -> %s", first ? " 0" : "", partial->name));
    return partial;
}

void sketch_narrow(Builder builder, const Stage *stage)
{
    builder_write(builder, "narrow %s", stage->name);
}

void sketch_unroll_reduction(Builder builder, const Stage *stage)
{
    builder_write(builder, "unroll_reduction %s", stage->name);
}

void sketch_trim(Builder builder, const Stage *stage)
{
    builder_write(builder, "trim %s", stage->name);
}

const Stage *sketch_scatter(Builder builder, LoopList bins)
{
    write_on_loops(builder, "scatter", bins, "");
    return derived_stage(builder, bins.items[0].stage, "bins");
}

void sketch_online_softmax(Builder builder, const Stage *peak, Amount block)
{
    builder_write(builder, "online_softmax %s %s", peak->name, spell_amount(builder, block));
}

static bool is_given(Amount amount)
{
    return amount.number || amount.knob.name;
}

void sketch_recur(Builder builder, const Stage *stage, const RecurClauses *clauses)
{
    Text text = {.arena = builder.draft->arena};
    for (int i = 0; i < clauses->followers.count; i++)
        text_add(&text, " with %s", clauses->followers.items[i]);
    if (clauses->across.stage)
        text_add(&text, " across %s %s", clauses->across.name,
                 spell_amount(builder, clauses->width));
    if (is_given(clauses->unroll))
        text_add(&text, " unroll %s", spell_amount(builder, clauses->unroll));
    if (is_given(clauses->block))
        text_add(&text, " blocks %s", spell_amount(builder, clauses->block));
    builder_write(builder, "recur %s%s", stage->name, text_string(&text));
}

void sketch_scan(Builder builder, const Stage *stage, int64_t block)
{
    builder_write(builder, "scan %s%s", stage->name,
                  block ? FORMAT(builder, " %" PRId64, block) : "");
}

void sketch_skew(Builder builder, const Stage *stage)
{
    builder_write(builder, "skew %s", stage->name);
}

void sketch_winograd(Builder builder, const Stage *stage, int outputs)
{
    builder_write(builder, "winograd %s %d", stage->name, outputs);
}

void sketch_layout(Builder builder, LoopList loops)
{
    write_on_loops(builder, "layout", loops, "");
}

void sketch_storage_align(Builder builder, LoopRef loop, int factor, int offset)
{
    write_on_loops(builder, "storage_align", LOOPS(loop),
                   FORMAT(builder, " %d %d", factor, offset));
}

void sketch_prefetch(Builder builder, const Stage *stage, Amount bytes)
{
    builder_write(builder, "prefetch %s %s", stage->name, spell_amount(builder, bytes));
}

void sketch_stream(Builder builder, const Stage *stage)
{
    builder_write(builder, "stream %s", stage->name);
}

void sketch_rewrite_layout(Builder builder, const Stage *constant, const char *mode, Type type)
{
    builder_write(builder, "rewrite_layout %s %s%s", constant->name, mode,
                  spell_widening(builder, constant, type));
}
