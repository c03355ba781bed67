#include "sketch/access.h"

#include "base/integer.h"
#include "sketch/rules.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

Values loads_in(Arena *arena, const Value *value)
{
    Values loads = {0};
    collect_loads(arena, value, &loads);
    return loads;
}

typedef struct {
    Arena *arena;
    Values nodes;
} NodeCollector;

static void collect_node(const Value *value, void *context)
{
    NodeCollector *collector = context;
    PUSH(collector->arena, collector->nodes, value);
}

Values nodes_in(Arena *arena, const Value *value)
{
    NodeCollector collector = {.arena = arena};
    visit_value(value, collect_node, &collector);
    return collector.nodes;
}

int count_loads(Values loads, int end, const Buffer *buffer)
{
    int count = 0;
    for (int i = 0; i < end; i++)
        count += loads.items[i]->buffer == buffer;
    return count;
}

/* The spatial axis that `index` is, give or take a constant; -1 if constant, -2 if neither. */
static int simple_axis(const Stage *stage, const Index *index)
{
    for (int i = 0; i < stage->rank && index->count == 1 && index->parts[0].coefficient == 1; i++) {
        if (index->parts[0].term->var == stage->axes[i].var)
            return i;
    }
    return index_is_constant(index) ? -1 : -2;
}

/* Every index is a constant, or a spatial axis plus a constant. */
static bool reads_simply(Arena *arena, const Stage *stage, bool in_order)
{
    Values loads = stage_loads(arena, stage, stage->expanded);
    for (int i = 0; i < loads.count; i++) {
        int last = -1;
        for (int j = 0; j < loads.items[i]->index_count; j++) {
            int axis = simple_axis(stage, loads.items[i]->indices[j]);
            if (axis == -2 || (in_order && axis >= 0 && axis <= last))
                return false;
            last = (int)larger(axis, last);
        }
    }
    return true;
}

bool is_costly_function(const Value *value)
{
    return value->kind == VALUE_APPLY && (value->op == OP_POW || value->op == OP_ATAN2 ||
                                          (value->op >= OP_EXP && value->op <= OP_SIGMOID));
}

Contents contents_of(Arena *arena, const Value *value)
{
    Contents contents = {0};
    Values nodes = nodes_in(arena, value);
    for (int i = 0; i < nodes.count; i++) {
        contents.costly_function |= is_costly_function(nodes.items[i]);
        contents.select |= nodes.items[i]->kind == VALUE_SELECT;
    }
    return contents;
}

bool is_strictly_inlinable(Arena *arena, const Stage *stage)
{
    Contents contents = contents_of(arena, stage->expanded);
    return !stage->reducer && reads_simply(arena, stage, true) && !contents.select &&
           !contents.costly_function;
}

bool needs_tiling(Arena *arena, const Stage *stage)
{
    Values loads = expanded_loads(arena, stage);
    const Buffer *reused = NULL;
    for (int i = 0; i < loads.count; i++) {
        for (int axis = 0; axis < stage->rank; axis++) {
            if (stage->axes[axis].var->extent <= 1 ||
                value_uses(loads.items[i], stage->axes[axis].var))
                continue;
            if (stage->reducer || (reused && reused != loads.items[i]->buffer))
                return true;
            reused = loads.items[i]->buffer;
        }
    }
    return false;
}

static bool feeds_an_output(const Schedule *schedule, const Stage *stage)
{
    bool feeds = stage->role == ROLE_OUTPUT;
    for (int i = schedule->stages.count - 1; i >= 0 && !feeds; i--)
        feeds = schedule->stages.items[i]->role == ROLE_OUTPUT &&
                depends_on(schedule, schedule->stages.items[i], stage);
    return feeds;
}

Stages stage_readers(const Schedule *schedule, const Stage *stage)
{
    Arena *arena = schedule->ir->arena;
    Stages readers = {0};
    for (int i = stage_position(schedule, stage) + 1; i < schedule->stages.count; i++) {
        Stage *reader = schedule->stages.items[i];
        if (reader->body && reader->place != PLACE_INLINE &&
            stage_reads(arena, reader, reader->expanded, stage) &&
            feeds_an_output(schedule, reader))
            PUSH(arena, readers, reader);
    }
    return readers;
}

int common_outer_loops(Arena *arena, const Stage *stage, const Stage *reader)
{
    int common = (int)smaller(stage->rank, reader->rank);
    Values loads = stage_loads(arena, reader, reader->expanded);
    for (int i = 0; i < loads.count; i++) {
        for (int axis = 0; axis < common && loads.items[i]->buffer == stage->buffer; axis++) {
            const Index *index = loads.items[i]->indices[axis];
            bool own = index->constant == 0 &&
                       (simple_axis(reader, index) == axis || stage->axes[axis].var->extent <= 1);
            if (!own || stage->axes[axis].extent != reader->axes[axis].extent)
                common = axis;
        }
    }
    return common;
}

/* Whether `reader` has the same shape, and reads each element only in its own place. */
static bool matches_elementwise(Arena *arena, const Stage *stage, const Stage *reader)
{
    return stage->rank == reader->rank && common_outer_loops(arena, stage, reader) == stage->rank;
}

Stage *fusable_consumer(const Schedule *schedule, const Stage *stage)
{
    Stages readers = stage_readers(schedule, stage);
    bool fusable = stage->role == ROLE_LET && readers.count == 1 && !readers.items[0]->reducer &&
                   !stage->order.count &&
                   !(stage->reducer && keeps_its_order(schedule, readers.items[0])) &&
                   matches_elementwise(schedule->ir->arena, stage, readers.items[0]);
    return fusable ? readers.items[0] : NULL;
}

static bool only_divided(const Index *index, const Var *var)
{
    for (int i = 0; i < index->count; i++) {
        const Term *term = index->parts[i].term;
        bool divided =
            term->kind == TERM_DIV && term->left->count == 1 && term->left->constant == 0;
        if (!divided && (term->uses.variables & variable_bit(var)))
            return false;
    }
    return true;
}

bool moves_evenly(const Index *index, const Var *var)
{
    bool moves = false;
    for (const Part *part = index->parts; part < index->parts + index->count; part++) {
        const Term *term = part->term;
        if (!(term->uses.variables & variable_bit(var)))
            continue;
        bool bordered = term->right || (term->kind == TERM_MOD && term->divisor >= var->extent);
        if (!term->var && !bordered)
            return false;
        moves = term->var ? part->coefficient == 1
                          : llabs(part->coefficient) == 1 &&
                                (term->right || moves_evenly(term->left, var));
    }
    return moves;
}

Walk load_walk(const Value *load, const Var *var)
{
    Walk walk = WALK_NONE;
    const Stage *source = load->buffer->stage;
    bool innermost = true;
    for (int i = load->index_count - 1; i >= 0; i--) {
        const Index *index = load->indices[i];
        int64_t stride = 0;
        Walk own = WALK_STRIDED;
        if (source->strides[0])
            innermost = index_is_constant(source->strides[i]) && source->strides[i]->constant <= 1;
        if (!index_uses(index, var))
            own = WALK_NONE;
        else if (only_divided(index, var))
            own = WALK_GROUPED;
        else if (innermost && (index_stride(index, var, &stride) ? stride >= -1 && stride <= 2
                                                                 : moves_evenly(index, var)))
            own = WALK_CONTIGUOUS; /* or as good as: one or two loads and a shuffle */
        walk = own > walk ? own : walk;
        innermost = innermost && source->axes[i].var->extent <= 1;
    }
    return walk;
}

/* So that their product cannot overflow. */
enum { LARGEST_DIVISOR = 1 << 20 };

int64_t axis_divisor(Arena *arena, const Value *value, const Var *var, TermKind kind)
{
    int64_t multiple = 1;
    Values nodes = nodes_in(arena, value);
    for (int node = 0; node < nodes.count; node++) {
        for (int i = 0; i < nodes.items[node]->index_count; i++) {
            const Index *index = nodes.items[node]->indices[i];
            for (int j = 0; j < index->count && multiple < LARGEST_DIVISOR; j++) {
                const Term *term = index->parts[j].term;
                if (term->kind == kind && term->divisor < LARGEST_DIVISOR &&
                    index_uses(term->left, var))
                    multiple *= term->divisor / common_divisor(term->divisor, multiple);
            }
        }
    }
    return multiple;
}

double soft_maximum(const double *bounds, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += bounds[i] * bounds[i] * bounds[i];
    return cbrt(sum);
}

static const char *yes_or_no(bool truth)
{
    return truth ? "yes" : "no";
}

void print_analysis(Text *text, Schedule *schedule)
{
    Arena *arena = schedule->ir->arena;
    for (int i = 0; i < schedule->stages.count; i++) {
        const Stage *stage = schedule->stages.items[i];
        if (!stage->body || stage->place == PLACE_INLINE)
            continue;
        text_add(text, "%s:", stage->name);
        for (int j = 0; j < stage->axis_count; j++)
            text_add(text, "%s %s < %" PRId64, j == stage->rank ? " over" : "",
                     stage->axes[j].var->name, stage->axes[j].var->extent);
        text_add(text, "\n  simple access: %s\n", yes_or_no(reads_simply(arena, stage, false)));
        text_add(text, "  strictly inlinable: %s\n",
                 yes_or_no(is_strictly_inlinable(arena, stage)));
        text_add(text, "  needs multi-level tiling: %s\n", yes_or_no(needs_tiling(arena, stage)));
        Stages readers = stage_readers(schedule, stage);
        for (int j = 0; j < readers.count; j++)
            text_add(text, "  read by %s: elementwise match: %s, common outer loops: %d\n",
                     readers.items[j]->name,
                     yes_or_no(matches_elementwise(arena, stage, readers.items[j])),
                     common_outer_loops(arena, stage, readers.items[j]));
    }
}
