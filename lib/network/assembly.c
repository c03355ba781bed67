#include "network/assembly.h"

#include "artifact/link.h"
#include "artifact/worker.h"
#include "base/file.h"
#include "base/integer.h"
#include "base/lock.h"
#include "export/names.h"
#include "graph/access.h"
#include "lower/lower.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

void assembly_note(const Assembly *assembly, const char *format, ...)
{
    Text text = {.arena = assembly->network.graph->arena};
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "kiln compile: %s: %s\n", assembly->network.name, text_string(&text));
}

static Error choose_kernels(Assembly *assembly, const Choices *records)
{
    const Network *network = &assembly->network;
    assembly->kernels.name = network->name;
    for (int i = 0; i < network->tasks.count; i++) {
        const Task *task = &network->tasks.items[i].task;
        Choice choice = {task->name, .task = task};
        for (int j = 0; j < records->count && !choice.record; j++) {
            if (same_text(records->items[j].task->id.hex, task->id.hex))
                choice.record = records->items[j].record;
        }
        if (!choice.record)
            return failure(
                "there is no kernel for the task %s (%.8s); 'kiln compile' finds one for "
                "each task that has none",
                task->name, task->id.hex);
        PUSH(network->graph->arena, assembly->kernels.members, choice);
    }
    return success();
}

static Error compile_kernel(Delivery *delivery, Assembly *assembly, Worker *worker, int number,
                            Strings *objects, Text *identity)
{
    SCOPED_ARENA(arena);
    const Choice *choice = &assembly->kernels.members.items[number];
    const char *prefix = arena_format(delivery->arena, "%s_%s", delivery->name, choice->name);
    Compiled compiled;
    TRY(worker_compile(worker, &arena, choice->record, prefix, CODE_BARE, PATIENT_BUILD_SECONDS,
                       &compiled));
    if (compiled.fault.failed)
        return failure("cannot build the task %s: %s", choice->name, compiled.fault.message);
    Strings steps = {0};
    Program *program = NULL;
    TRY(record_steps(&arena, choice->record, &steps));
    TRY(lower_steps(&arena, choice->task, &steps, &program));
    assembly->constant_bytes[number] = program->constant_bytes;
    assembly->scratch_bytes[number] = program_scratch_bytes(program);
    assembly->code.workers = (int)larger(assembly->code.workers, program->workers);
    PUSH(delivery->arena, assembly->code.kernels, prefix);
    PUSH(delivery->arena, *objects,
         delivery_draft(delivery, arena_format(&arena, "%d.task.o", number)));
    text_add(identity, "%s\n", id_of_bytes(compiled.object.bytes, compiled.object.length).hex);
    return file_write(objects->items[number], compiled.object.bytes, compiled.object.length);
}

static Error pack_with_kernels(Delivery *delivery, Assembly *assembly, const Strings *objects)
{
    const char *packer = delivery_draft(delivery, "tasks.packer.so");
    Code object = {0};
    if (objects->count > 0) {
        TRY(file_read(delivery->arena, objects->items[0], LARGEST_OBJECT, (char **)&object.bytes,
                      &object.length));
        TRY(link_merged(delivery->arena, objects, delivery_draft(delivery, "tasks.packer.o"),
                        &object));
        TRY(link_shared(delivery->arena, object, NULL, packer));
    }
    return pack_weights(assembly, packer);
}

/* The id covers the kernels, the packed weights, the order of the calls and the interface. */
static void identify(Assembly *assembly, Workload *interface, Text *identity)
{
    NetworkCode *code = &assembly->code;
    text_add(identity, "%s\n%s\n",
             id_of_bytes(assembly->weights, (size_t)code->facts.heading.bytes).hex,
             id_of_bytes(code->program.items, (size_t)code->program.count * sizeof(int64_t)).hex);
    for (int i = 0; i < interface->tensors.count; i++) {
        const Tensor *tensor = &interface->tensors.items[i];
        text_add(identity, "%s %s\n", tensor->name, shape_text(identity->arena, interface, tensor));
    }
    text_add(identity, "%s\n", id_of_bytes(&code->facts.state, sizeof code->facts.state).hex);
    interface->id = id_of_text(identity->data);
    memcpy(code->facts.heading.id, interface->id.hex, sizeof code->facts.heading.id);
    memcpy(assembly->weights, &code->facts.heading, sizeof code->facts.heading);
}

static Error build_library(Delivery *delivery, Assembly *assembly)
{
    Arena *arena = delivery->arena;
    int count = assembly->kernels.members.count;
    assembly->constant_bytes = NEW_ARRAY(arena, int64_t, count);
    assembly->scratch_bytes = NEW_ARRAY(arena, int64_t, count);
    assembly->code.workers = 1;
    Strings objects = {0};
    Text identity = {.arena = arena};
    Worker worker = {0};
    Error error = success();
    for (int i = 0; i < count && !error.failed; i++)
        error = compile_kernel(delivery, assembly, &worker, i, &objects, &identity);
    worker_stop(&worker);
    TRY(error);
    TRY(pack_with_kernels(delivery, assembly, &objects));
    Workload *interface = describe_network(assembly);
    write_program(assembly);
    identify(assembly, interface, &identity);
    Code object = {0};
    TRY(compile_network(arena, assembly->face.task, &assembly->code,
                        assembly->without_openmp ? CODE_WITHOUT_OPENMP : CODE_OBJECT, &object));
    PUSH(arena, objects, delivery_draft(delivery, "tasks.calls.o"));
    TRY(file_write(objects.items[count], object.bytes, object.length));
    TRY(link_merged(arena, &objects, delivery_draft(delivery, "tasks.merged.o"), &object));
    return finish_libraries(delivery, object);
}

static Error make_files(Delivery *delivery, void *context)
{
    Assembly *assembly = context;
    TRY(machine_lock(LOCK_TO_COMPILE));
    Error error = build_library(delivery, assembly);
    machine_unlock();
    TRY(error);
    const char *header = NULL;
    TRY(export_header(delivery->arena, &assembly->kernels, &assembly->face, delivery->openmp,
                      &header));
    finish_file(delivery, "h", header, strlen(header));
    finish_module(delivery,
                  export_network_python(delivery->arena, &assembly->kernels, &assembly->face));
    finish_file(delivery, "weights", assembly->weights, (size_t)assembly->code.facts.heading.bytes);
    assembly->library = delivery->library;
    return check_network(assembly);
}

static void warn_of_choices(const Assembly *assembly)
{
    Arena *arena = assembly->network.graph->arena;
    const char *name = assembly->network.name;
    if (clash_in_c(arena, name))
        assembly_note(assembly, "warning: the system has %s too; --name gives another name",
                      clash_in_c(arena, name));
    if (!same_text(python_module_name(arena, name), name))
        assembly_note(assembly, "Python has taken this name, so the module is %s",
                      python_module_name(arena, name));
    const Graph *graph = assembly->network.graph;
    for (int i = 0; i < graph->sizes.count; i++) {
        if (graph->sizes.items[i].least > 1)
            assembly_note(assembly, "a call needs %s >= %" PRId64, graph->sizes.items[i].name,
                          graph->sizes.items[i].least);
    }
    int expanded = 0;
    for (int i = 0; i < graph->nodes.count; i++) {
        Formula weights = graph->nodes.items[i]->leader ? weights_of(graph->nodes.items[i]) : NULL;
        expanded += weights && is_dequantised(assembly->network.graph, weights->node);
    }
    if (expanded > 0)
        assembly_note(assembly,
                      "%d of its products cannot sum bytes, so their quantised weights are "
                      "stored as floats; see 'kiln help operators'",
                      expanded);
    if (assembly->repeated_bytes * 100 > assembly->code.facts.heading.bytes)
        assembly_note(assembly,
                      "%.1f MB of its weights are second copies, for kernels that pack them "
                      "differently",
                      (double)assembly->repeated_bytes / 1e6);
    if (*winograd_caveat(arena, &assembly->kernels, ""))
        assembly_note(assembly,
                      "it uses Winograd's method, which assumes finite data; --exact forbids that");
}

static void tell_of_state(const Assembly *assembly)
{
    const Graph *graph = assembly->network.graph;
    int copied = 0;
    for (int i = 0; i < graph->states.count; i++) {
        const State *state = &graph->states.items[i];
        copied += state->axis >= 0 && state->after->whole != state->before->whole;
    }
    if (graph->length)
        assembly_note(assembly, "its state grows to %" PRId64 " rows, in at most %.1f MB more",
                      graph->most_rows, (double)assembly->code.room_bytes / 1e6);
    if (copied > 0)
        assembly_note(assembly,
                      "warning: %d of the state's outputs are not just their inputs with rows "
                      "added, so each call writes them whole",
                      copied);
    if (graph->guards.count > 0)
        assembly_note(assembly, "its attention takes no padding once the state has rows: a mask "
                                "with a 0 then fails the call as a bad index");
}

Error assemble_network(Assembly *assembly, const TaskChoices *choices, const Choices *records)
{
    Error foreign = target_runs_here(&choices->target);
    if (foreign.failed)
        return failure("a network is packed and checked by its own kernels, so compile it on a "
                       "machine that runs them: %s",
                       foreign.message);
    assembly->choices = choices;
    TRY(choose_kernels(assembly, records));
    Error error = deliver(assembly->network.graph->arena, assembly->folder, assembly->network.name,
                          make_files, assembly);
    if (assembly->weights) {
        munmap(assembly->weights, (size_t)assembly->code.facts.heading.bytes);
        close(assembly->weights_file);
    }
    TRY(error);
    warn_of_choices(assembly);
    assembly_note(assembly,
                  "wrote its header, libraries and %.1f MB of weights in %s; a plan takes %.1f MB",
                  (double)assembly->code.facts.heading.bytes / 1e6, assembly->folder,
                  (double)assembly->code.arena_bytes / 1e6);
    tell_of_state(assembly);
    return success();
}
