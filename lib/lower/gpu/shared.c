/* The stages attached to one loop of a GPU's nest. Those in shared memory need barriers:
 *
 *     for k                        with double_buffer:  fetch 0; barrier
 *         fetch k; barrier                              for k
 *         use k; barrier                                    load k + 1; use k; store k + 1; barrier
 */
#include "lower/gpu/passes.h"

/* Elements that a thread keeps in registers while it fetches ahead. */
enum { MOST_HELD = 64 };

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
        if (stages->items[i] != except && HOLDS(used, stages->items[i]->buffer))
            return stages->items[i];
    }
    return NULL;
}

typedef struct {
    const NestBuilder *host;
    int level;
    const Stages *guests;
    Stages in_step, ahead; /* those computed in the step that uses them, and those a step early */
} Site;

/* Elementwise stages in two halves, which pass their elements in `held`. */
typedef struct {
    const Stmt *load, *store;
    Buffers held;
} Fetch;

/* Puts the guests that are computed in the step that uses them before `*stmt`. */
static Error add_guests(const Site *site, const Stmt **stmt)
{
    Ir *ir = site->host->ir;
    Stmts stmts = {0};
    Stages unseen = {0}; /* written to shared memory since the last barrier */
    bool shares = false;
    for (int i = 0; i < site->in_step.count; i++) {
        Stage *guest = site->in_step.items[i];
        const Stmt *nest = NULL;
        TRY(build_nest(site->host->program, site->host->launch, guest->nest, &nest));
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
    if (shares && site->ahead.count == 0 && repeats(site->host->nest, site->level))
        PUSH(ir->arena, stmts, stmt_barrier(ir));
    *stmt = allocate_stages(ir, &site->in_step, stmt_block(ir, stmts.items, stmts.count));
    return success();
}

static bool has_guests(const Program *program, const Nest *nest)
{
    for (int i = 0; i < nest->levels.count; i++) {
        if (stages_at(program, PLACE_AT, nest, i).count > 0)
            return true;
    }
    return false;
}

/* All the loads, then all the stores. Where that takes too many registers, `load` does both. */
static Error build_fetch(const NestBuilder *host, const Nest *nest, const Stmt **load,
                         const Stmt **store, Buffers *held)
{
    Ir *ir = host->ir;
    if (thread_elements(nest, 0, nest->levels.count) > MOST_HELD || has_guests(host->program, nest))
        return build_nest(host->program, host->launch, nest, load);
    NestBuilder builder = start_nest(host->program, host->launch, nest);
    builder.unrolls = true;
    const Value *place = thread_tile(&builder, 0, builder.element->type);
    PUSH(ir->arena, *held, place->buffer);
    *load = stmt_store(ir, nest->stage->name, place, builder.body);
    *store = stmt_store(ir, nest->stage->name, builder.element, place);
    TRY(wrap_outer_levels(&builder, load));
    /* Junk may land in the elements that nothing reads, which saves testing for them twice. */
    builder.obeys[PART_OUTER] = SPLIT_GUARDS;
    return wrap_outer_levels(&builder, store);
}

/* The statements of all the guests that are fetched ahead, in terms of the step they are for. */
static Error join_fetches(const Site *site, const Index *half, const Stmt **use, Fetch *all)
{
    Ir *ir = site->host->ir;
    for (int i = 0; i < site->ahead.count; i++) {
        const Stage *guest = site->ahead.items[i];
        const Stmt *load = NULL;
        const Stmt *store = NULL;
        TRY(build_fetch(site->host, guest->nest, &load, &store, &all->held));
        const Stage *source = first_used(ir, load, site->guests, guest);
        if (source)
            return failure("%s: %s reads %s, which is not computed a step ahead",
                           guest->double_buffered, guest->name, source->name);
        TRY(add_copies(ir, guest->buffer, 2));
        *use = choose_copy(ir, *use, guest->buffer, half);
        all->load = stmt_pair(ir, all->load, choose_copy(ir, load, guest->buffer, half));
        all->store = stmt_pair(ir, all->store, choose_copy(ir, store, guest->buffer, half));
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

/* A step that a guard skips must still fetch for the next, unless the guard ends the loop. */
static Error build_pipeline(const Site *site, const Values *guards, const Stmt **stmt)
{
    Ir *ir = site->host->ir;
    const Level *level = &site->host->nest->levels.items[site->level];
    const Var *counter = level->var;
    const Index *step = index_var(ir, counter);
    Values ending = {0};
    Values skipping = {0};
    for (int i = 0; i < guards->count; i++) {
        Values *list =
            ends_loop(guards->items[i], counter) && !skipping.count ? &ending : &skipping;
        PUSH(ir->arena, *list, guards->items[i]);
    }
    const Stmt *use = stmt_under_guards(ir, &skipping, *stmt);
    Fetch fetch = {0};
    TRY(join_fetches(site, index_modulo(ir, step, 2), &use, &fetch));

    const Stmt *first =
        stmt_substitute(ir, stmt_pair(ir, fetch.load, fetch.store), counter, index_constant(ir, 0));
    const Value *more = value_at_most(ir, step, counter->extent - 2);
    const Stmt *parts[] = {fetch.load, use, fetch.store, stmt_barrier(ir)};
    for (int i = 0; i <= 2; i += 2) {
        const Stmt *next = stmt_substitute(ir, parts[i], counter, index_affine(ir, step, 1, 1));
        parts[i] = stmt_together(ir, TOGETHER_ONCE, stmt_if(ir, more, next, NULL));
    }
    const Stmt *each = stmt_allocate_all(ir, &fetch.held, stmt_block(ir, parts, COUNT(parts)));
    const Stmt *whole[] = {
        stmt_allocate_all(ir, &fetch.held, stmt_together(ir, TOGETHER_ONCE, first)),
        stmt_barrier(ir), level_loop(site->host, site->level, level->kind, &ending, each)};
    *stmt = allocate_stages(ir, &site->ahead, stmt_block(ir, whole, COUNT(whole)));
    return success();
}

Error build_level_with_barriers(const NestBuilder *host, int level, const Stages *guests,
                                const Values *guards, const Stmt **stmt)
{
    const Level *own = &host->nest->levels.items[level];
    Site site = {host, level, .guests = guests};
    for (int i = 0; i < guests->count; i++) {
        bool ahead = guests->items[i]->double_buffered && own->var->extent > 1;
        Stages *list = ahead ? &site.ahead : &site.in_step;
        PUSH(host->ir->arena, *list, guests->items[i]);
    }
    TRY(add_guests(&site, stmt));
    if (site.ahead.count > 0)
        return build_pipeline(&site, guards, stmt);
    *stmt = level_loop(host, level, own->kind, guards, *stmt);
    return success();
}
