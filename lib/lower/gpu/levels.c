/* One loop of a GPU's nest, with the stages attached to it. Those in shared memory need barriers:
 *
 *     for k                        with double_buffer:  fetch 0; barrier
 *         fetch k; barrier                              for k
 *         use k; barrier                                    load k + 1; use k; store k + 1; barrier
 */
#include "lower/gpu/passes.h"

const Stmt *under_guards(Ir *ir, const Values *guards, const Stmt *body)
{
    for (int i = guards->count - 1; i >= 0; i--)
        body = stmt_if(ir, guards->items[i], body, NULL);
    return body;
}

const Stmt *plain_level(Ir *ir, const Nest *nest, int level, const Values *guards, const Stmt *body)
{
    const Level *own = &nest->levels.items[level];
    body = own->var->extent > 0 ? under_guards(ir, guards, body) : NULL;
    if (!body || own->kind == LOOP_BLOCK || own->kind == LOOP_THREAD || own->var->extent == 1)
        return body;
    Stmt loop = *stmt_loop(ir, own->kind, own->var, body);
    loop.reduces = own->loop->reduces;
    loop.stage = nest->stage->name;
    return stmt_make(ir, loop);
}

/* Whether a block comes to this level more than once. */
static bool repeats(const Nest *nest, int level)
{
    for (int i = 0; i <= level; i++) {
        const Level *outer = &nest->levels.items[i];
        if (outer->var->extent > 1 && (outer->kind == LOOP_SERIAL || outer->kind == LOOP_UNROLLED))
            return true;
    }
    return nest->host && repeats(nest->host, nest->host_level);
}

/* The first of `stages` that `stmt` reads or writes, `except` aside; else NULL. */
static const Stage *first_used(Ir *ir, const Stmt *stmt, const Stages *stages, const Stage *except)
{
    Buffers used = stages->count ? stmt_buffers(ir->arena, stmt) : (Buffers){0};
    for (int i = 0; i < stages->count; i++) {
        for (int j = 0; j < used.count && stages->items[i] != except; j++) {
            if (used.items[j] == stages->items[i]->buffer)
                return stages->items[i];
        }
    }
    return NULL;
}

typedef struct {
    const LaunchScope *kernel;
    const Nest *nest;
    int level;
    Stages guests;
    Stages ahead; /* those of them that are fetched a step early */
} Site;

static bool is_ahead(const Site *site, const Stage *guest)
{
    return guest->double_buffered && site->nest->levels.items[site->level].var->extent > 1;
}

/* Puts the guests that are computed in the step that uses them before `*stmt`. */
static Error add_guests(const Site *site, const Stmt **stmt)
{
    Ir *ir = site->kernel->ir;
    Stmts stmts = {0};
    Stages unseen = {0}; /* written to shared memory since the last barrier */
    bool shares = false;
    for (int i = 0; i < site->guests.count; i++) {
        Stage *guest = site->guests.items[i];
        if (is_ahead(site, guest))
            continue;
        const Stmt *nest = NULL;
        TRY(build_gpu_nest(site->kernel, guest->nest, &nest));
        if (first_used(ir, nest, &unseen, NULL)) {
            PUSH(ir->arena, stmts, stmt_barrier(ir));
            unseen.count = 0;
        }
        bool shared = stage_is_shared(guest);
        if (guest->nest->together)
            nest = stmt_together(ir, shared ? TOGETHER_ONCE : TOGETHER_INTERLEAVED, nest);
        PUSH(ir->arena, stmts, nest);
        if (shared)
            PUSH(ir->arena, unseen, guest);
        shares |= shared;
    }
    PUSH(ir->arena, stmts, unseen.count ? stmt_barrier(ir) : NULL);
    PUSH(ir->arena, stmts, *stmt);
    /* No thread may start on the next step's elements while another still reads these. */
    if (shares && site->ahead.count == 0 && repeats(site->nest, site->level))
        PUSH(ir->arena, stmts, stmt_barrier(ir));
    *stmt = stmt_block(ir, stmts.items, stmts.count);
    return success();
}

/* The statements of all the guests that are fetched ahead, in terms of the step they are for. */
static Error join_fetches(const Site *site, const Index *half, const Stmt **use, Fetch *all,
                          Buffers *held)
{
    Ir *ir = site->kernel->ir;
    for (int i = 0; i < site->ahead.count; i++) {
        const Stage *guest = site->ahead.items[i];
        Fetch fetch;
        TRY(build_fetch(site->kernel, guest->nest, &fetch));
        const Stage *source = first_used(ir, fetch.load, &site->guests, guest);
        if (source)
            return failure("%s: %s reads %s, which is not computed a step ahead",
                           guest->double_buffered, guest->name, source->name);
        TRY(add_copies(ir, guest->buffer, 2));
        *use = choose_copy(ir, *use, guest->buffer, half);
        all->load = stmt_pair(ir, all->load, choose_copy(ir, fetch.load, guest->buffer, half));
        all->store = stmt_pair(ir, all->store, choose_copy(ir, fetch.store, guest->buffer, half));
        if (fetch.held)
            PUSH(ir->arena, *held, fetch.held);
    }
    return success();
}

/* Whether a guard is the same for the whole block, and stays false once it is. */
static bool ends_loop(const Value *guard, const Var *counter)
{
    int64_t stride = 0;
    return guard->kind == VALUE_TEST && !(guard->uses.traits & USES_THREADS) &&
           index_stride(guard->indices[0], counter, &stride) && stride < 0;
}

static const Stmt *holding(Ir *ir, const Buffers *held, const Stmt *body)
{
    for (int i = 0; i < held->count; i++)
        body = stmt_allocate(ir, held->items[i], body);
    return body;
}

/* A step that a guard skips must still fetch for the next, unless the guard ends the loop. */
static Error build_pipeline(const Site *site, const Values *guards, const Stmt **stmt)
{
    Ir *ir = site->kernel->ir;
    const Var *counter = site->nest->levels.items[site->level].var;
    const Index *step = index_var(ir, counter);
    Values ending = {0};
    Values skipping = {0};
    for (int i = 0; i < guards->count; i++) {
        Values *list =
            ends_loop(guards->items[i], counter) && !skipping.count ? &ending : &skipping;
        PUSH(ir->arena, *list, guards->items[i]);
    }
    const Stmt *use = under_guards(ir, &skipping, *stmt);
    Fetch fetch = {0};
    Buffers held = {0};
    TRY(join_fetches(site, index_modulo(ir, step, 2), &use, &fetch, &held));

    const Stmt *first =
        stmt_substitute(ir, stmt_pair(ir, fetch.load, fetch.store), counter, index_constant(ir, 0));
    const Value *more = value_test(ir, index_affine(ir, step, -1, counter->extent - 2));
    const Stmt *parts[] = {fetch.load, use, fetch.store, stmt_barrier(ir)};
    for (int i = 0; i <= 2; i += 2) {
        const Stmt *next = stmt_substitute(ir, parts[i], counter, index_affine(ir, step, 1, 1));
        parts[i] = stmt_together(ir, TOGETHER_ONCE, stmt_if(ir, more, next, NULL));
    }
    const Stmt *whole[] = {holding(ir, &held, stmt_together(ir, TOGETHER_ONCE, first)),
                           stmt_barrier(ir),
                           plain_level(ir, site->nest, site->level, &ending,
                                       holding(ir, &held, stmt_block(ir, parts, COUNT(parts))))};
    *stmt = stmt_block(ir, whole, COUNT(whole));
    return success();
}

static const Stmt *allocate_guests(const Site *site, bool ahead, const Stmt *body)
{
    for (int i = site->guests.count - 1; i >= 0; i--) {
        if (is_ahead(site, site->guests.items[i]) == ahead)
            body = stmt_allocate(site->kernel->ir, site->guests.items[i]->buffer, body);
    }
    return body;
}

Error build_level(const LaunchScope *kernel, const Nest *nest, int level, const Values *guards,
                  const Stmt **stmt)
{
    Ir *ir = kernel->ir;
    const Stages *stages = &kernel->program->schedule->stages;
    Site site = {kernel, nest, .level = level};
    for (int i = 0; i < stages->count; i++) {
        Stage *stage = stages->items[i];
        if (!stage->nest || stage->nest->host != nest || stage->nest->host_level != level)
            continue;
        PUSH(ir->arena, site.guests, stage);
        if (is_ahead(&site, stage))
            PUSH(ir->arena, site.ahead, stage);
    }
    TRY(add_guests(&site, stmt));
    *stmt = allocate_guests(&site, false, *stmt);
    if (site.ahead.count > 0)
        TRY(build_pipeline(&site, guards, stmt));
    else
        *stmt = plain_level(ir, nest, level, guards, *stmt);
    *stmt = allocate_guests(&site, true, *stmt);
    return success();
}
