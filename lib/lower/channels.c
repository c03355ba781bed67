#include "lower/passes.h"

/* A vector loop that only stores to one channel, under guards if any. */
typedef struct {
    const Stmt *loop, *store;
    int64_t channels;
    int64_t place; /* of its first lane, from that of the first in its run */
    bool joined;
} Channel;

typedef LIST(Channel) Channels;

static bool reads(Ir *ir, const Stmt *stmt, const Buffer *buffer)
{
    Values loads = {0};
    for (; stmt->kind == STMT_IF; stmt = stmt->body)
        collect_loads(ir->arena, stmt->condition, &loads);
    collect_loads(ir->arena, stmt->value, &loads);
    return find_load(&loads, buffer);
}

static bool is_channel(Ir *ir, const Stmt *loop, Channel *channel)
{
    if (loop->kind != STMT_LOOP || loop->loop != LOOP_VECTOR)
        return false;
    const Stmt *store = loop->body;
    while (store->kind == STMT_IF && !store->otherwise)
        store = store->body;
    *channel = (Channel){loop, .store = store};
    return store->kind == STMT_STORE && !touches_memory(store->target->indices[0]->uses) &&
           index_stride(store->target->indices[0], loop->var, &channel->channels) &&
           channel->channels >= 2 && channel->channels <= MOST_CHANNELS &&
           !reads(ir, loop->body, store->target->buffer);
}

/* The stores of a run are to different elements of one buffer, so they may go in any order. */
static bool extends_run(Ir *ir, const Channels *run, Channel *next)
{
    const Channel *first = run->items;
    const Index *gap =
        index_subtract(ir, next->store->target->indices[0], first->store->target->indices[0]);
    if (next->loop->var != first->loop->var || !index_is_constant(gap) ||
        !range_is_overflow_safe(gap->range) ||
        next->store->target->buffer != first->store->target->buffer)
        return false;
    next->place = gap->constant;
    int64_t span = next->channels * next->loop->var->extent;
    for (int i = 0; i < run->count; i++) {
        int64_t apart = next->place - run->items[i].place;
        if (apart % next->channels == 0 && apart > -span && apart < span)
            return false;
    }
    return true;
}

static bool same_guards(const Stmt *left, const Stmt *right)
{
    return left->kind == right->kind &&
           (left->kind != STMT_IF ||
            (left->condition == right->condition && same_guards(left->body, right->body)));
}

static const Stmt *under_guards_of(Ir *ir, const Stmt *model, const Stmt *body)
{
    return model->kind == STMT_IF
               ? stmt_if(ir, model->condition, under_guards_of(ir, model->body, body), NULL)
               : body;
}

/* One loop for run[first] and the later channels of its pixels, if they all follow it. */
static const Stmt *join_group(Ir *ir, Channels *run, int first)
{
    const Channel *leader = &run->items[first];
    Channel *group[MOST_CHANNELS];
    int count = 0;
    for (int i = first; i < run->count && count < leader->channels; i++) {
        Channel *next = &run->items[i];
        if (!next->joined && next->place == leader->place + count &&
            same_guards(leader->loop->body, next->loop->body))
            group[count++] = next;
    }
    if (count < leader->channels)
        return leader->loop;
    const Stmt *stores[MOST_CHANNELS];
    for (int i = 0; i < count; i++) {
        group[i]->joined = true;
        stores[i] = group[i]->store;
    }
    Stmt draft = *leader->loop;
    draft.body = under_guards_of(ir, draft.body, stmt_block(ir, stores, count));
    draft.interleaves = true;
    return stmt_make(ir, draft);
}

static void end_run(Ir *ir, Channels *run, Stmts *done)
{
    for (int i = 0; i < run->count; i++) {
        if (!run->items[i].joined)
            PUSH(ir->arena, *done, join_group(ir, run, i));
    }
    run->count = 0;
}

static const Stmt *join(Ir *ir, const Stmt *stmt, const Facts *facts, void *context);

/* Unrolling leaves blocks within blocks, and a run goes on through them. */
static void join_within(Ir *ir, const Stmt *block, Channels *run, Stmts *done)
{
    for (int i = 0; i < block->child_count; i++) {
        const Stmt *child = block->children[i];
        Channel next;
        if (child->kind == STMT_BLOCK) {
            join_within(ir, child, run, done);
        } else if (is_channel(ir, child, &next)) {
            if (run->count > 0 && !extends_run(ir, run, &next)) {
                end_run(ir, run, done);
                next.place = 0;
            }
            PUSH(ir->arena, *run, next);
        } else {
            end_run(ir, run, done);
            PUSH(ir->arena, *done, join(ir, child, NULL, NULL));
        }
    }
}

static const Stmt *join(Ir *ir, const Stmt *stmt, const Facts *facts, void *context)
{
    if (!stmt || (stmt->kind == STMT_LOOP && stmt->loop == LOOP_VECTOR))
        return stmt;
    /* The blocks round parallel loops keep their shape, by which buffers share memory. */
    if (stmt->kind != STMT_BLOCK || stmt->has_parallel)
        return map_children(ir, stmt, facts, join, context);
    Channels run = {0};
    Stmts done = {0};
    join_within(ir, stmt, &run, &done);
    end_run(ir, &run, &done);
    return stmt_block(ir, done.items, done.count);
}

Error join_channels(Program *program)
{
    return map_program(program, join, NULL);
}
