#include "export/glue.h"

#include "codegen/ir_text.h"
#include "codegen/machine.h"

typedef enum { TAKES_NOTHING, TAKES_CONSTANTS, TAKES_PLAN, TAKES_CALL, TAKES_POOL } Parameters;

typedef struct {
    const char *suffix, *result;
    Parameters parameters;
} Entry;

/* The exported interface. Those that take no plan may be called first, so they choose. */
static const Entry entries[] = {
    {"supported", "i32", TAKES_NOTHING}, {"create", "ptr", TAKES_CONSTANTS},
    {"clone", "ptr", TAKES_PLAN},        {"destroy", "void", TAKES_PLAN},
    {"run", "i32", TAKES_CALL},          {"run_on", "i32", TAKES_POOL},
};

/* What runtime.c asks of libgomp, answered for a team of one. Such a team needs no guard against
 * forks, and must not pin its own library in libgomp's place, so the guard is never set up. */
static const struct {
    const char *name, *local_name, *definition;
} stand_ins[] = {
#define FUNCTION(name, local_name, result, rest) {name, local_name, "define " result " @" name rest}
    FUNCTION("GOMP_parallel", "alone", "void",
             "(ptr %body, ptr %data, i32, i32) #0 {\n  call void %body(ptr %data)\n  ret void\n}"),
    FUNCTION("GOMP_barrier", "no_wait", "void", "() #0 { ret void }"),
    FUNCTION("omp_get_thread_num", "thread_number", "i32", "() #0 { ret i32 0 }"),
    FUNCTION("omp_get_num_threads", "thread_count", "i32", "() #0 { ret i32 1 }"),
    FUNCTION("omp_get_max_threads", "thread_limit", "i32", "() #0 { ret i32 1 }"),
    FUNCTION("pthread_once", "never", "i32", "(ptr, ptr) #0 { ret i32 0 }"),
    FUNCTION("__register_atfork", "no_handler", "i32", "(ptr, ptr, ptr, ptr) #0 { ret i32 0 }"),
#undef FUNCTION
};

bool needs_forwarding(const Fleet *fleet)
{
    return fleet->members.count > 1 || (same_text(fleet->name, CANDIDATE_PREFIX) &&
                                        !target_is_gpu(&fleet->members.items[0].task->target));
}

const char *member_name(Arena *arena, const Fleet *fleet, int member)
{
    if (!needs_forwarding(fleet))
        return fleet->name;
    char *name =
        arena_format(arena, "%s_%s", fleet->name, fleet->members.items[member].task->target.cpu);
    for (char *mark = name; (mark = strpbrk(mark, "-."));)
        *mark = '_';
    /* A hypervisor may hide features, so two members can have one CPU's name. */
    return arena_format(arena, "%s_%d", name, member);
}

static const char *parameters_text(Arena *arena, const Workload *workload, Parameters parameters)
{
    Text text = {.arena = arena};
    if (parameters == TAKES_CONSTANTS)
        runtime_create_parameters(&text, workload);
    else if (parameters == TAKES_PLAN)
        text_add(&text, "ptr %%plan");
    else if (parameters != TAKES_NOTHING)
        runtime_run_parameters(&text, workload, parameters == TAKES_POOL);
    return text_string(&text);
}

/* i64 NAME.choose(): the first member that this CPU runs, or else the last, which will refuse. The
 * answer is kept, since cpuid takes microseconds in a virtual machine. Every thread stores the
 * same.
 */
static void write_choose(Text *text, const Fleet *fleet)
{
    text_add(text, "@$.chosen = internal global i64 0\n"
                   "define internal i64 @$.choose() #0 {\n");
    int last = fleet->members.count - 1;
    text_add(text, "  %%from.%d = add i64 %d, 0\n", last, last);
    for (int i = last - 1; i >= 0; i--) {
        text_add(text, "  %%answer.%d = call i32 @%s_supported()\n", i,
                 member_name(text->arena, fleet, i));
        text_add(text, "  %%runs.%d = icmp ne i32 %%answer.%d, 0\n", i, i);
        text_add(text, "  %%from.%d = select i1 %%runs.%d, i64 %d, i64 %%from.%d\n", i, i, i,
                 i + 1);
    }
    text_add(text, "  store atomic i64 %%from.0, ptr @$.chosen monotonic, align 8\n"
                   "  ret i64 %%from.0\n}\n");
}

static void write_forwarder(Text *text, const Fleet *fleet, const Entry *entry)
{
    Arena *arena = text->arena;
    const char *parameters =
        parameters_text(arena, fleet->members.items[0].task->workload, entry->parameters);
    Text table = {.arena = arena};
    for (int i = 0; i < fleet->members.count; i++) {
        const char *member = member_name(arena, fleet, i);
        text_add(text, "declare hidden %s @%s_%s(%s)\n", entry->result, member, entry->suffix,
                 parameters);
        text_add(&table, "%sptr @%s_%s", i > 0 ? ", " : "", member, entry->suffix);
    }
    text_add(text, "@$.%s = internal constant [%d x ptr] [%s]\n", entry->suffix,
             fleet->members.count, text_string(&table));
    text_add(text, "define %s @$_%s(%s) #0 {\n  %%member = %s\n", entry->result, entry->suffix,
             parameters,
             entry->parameters <= TAKES_CONSTANTS
                 ? "call i64 @$.choose()"
                 : "load atomic i64, ptr @$.chosen monotonic, align 8");
    text_add(text, "  %%slot = getelementptr ptr, ptr @$.%s, i64 %%member\n", entry->suffix);
    text_add(text, "  %%function = load ptr, ptr %%slot\n");
    if (same_text(entry->result, "void"))
        text_add(text, "  tail call void %%function(%s)\n  ret void\n}\n", parameters);
    else
        text_add(text, "  %%result = tail call %s %%function(%s)\n  ret %s %%result\n}\n",
                 entry->result, parameters, entry->result);
}

static Error generate(Module *module, const char *source, Code *object)
{
    TRY(machine_adopt(module));
    TRY(module_add_text(module, source));
    return machine_generate(module, CODE_OBJECT, object);
}

Error compile_glue(Arena *arena, const Fleet *fleet, bool replace_openmp, Code *object,
                   Symbols *symbols)
{
    Module module = module_open(arena, fleet->members.items[0].task, fleet->name);
    Text text = {.arena = arena};
    text_add(&text, "attributes #0 = {nounwind uwtable}\n");
    *symbols = (Symbols){0};
    if (needs_forwarding(fleet))
        write_choose(&text, fleet);
    for (int i = 0; i < COUNT(entries); i++) {
        PUSH(arena, symbols->kept, arena_format(arena, "%s_%s", fleet->name, entries[i].suffix));
        if (needs_forwarding(fleet))
            write_forwarder(&text, fleet, &entries[i]);
    }
    for (int i = 0; replace_openmp && i < COUNT(stand_ins); i++) {
        text_add(&text, "%s\n", stand_ins[i].definition);
        PUSH(arena, symbols->renamed,
             arena_format(arena, "%s=%s", stand_ins[i].name,
                          module_symbol(&module, stand_ins[i].local_name)));
    }
    Error error = generate(&module, text_string(&text), object);
    module_close(&module);
    return error;
}
