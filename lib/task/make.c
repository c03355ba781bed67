/* The records of workload files, given the choices that flags.c has read. */
#include "task/flags.h"

#include "base/file.h"
#include "base/text.h"
#include "target/host.h"

typedef struct {
    const char *path;
    char *source;
    Workload *workload;
} File;

typedef struct {
    Arena *arena;
    const TaskChoices *choices;
    File *files;
    int count;
} Job;

static bool any_has_param(const Job *job, const char *name)
{
    for (int i = 0; i < job->count; i++)
        if (workload_has_param(job->files[i].source, name))
            return true;
    return false;
}

static bool any_has(const Job *job, int (*find)(const Workload *, const char *), const char *name)
{
    for (int i = 0; i < job->count; i++)
        if (find(job->files[i].workload, name) >= 0)
            return true;
    return false;
}

/* A define that no file has goes to the parser, whose refusal lists the params. */
static Error parse_file(const Job *job, File *file)
{
    LIST(Param) defines = {0};
    for (int i = 0; i < job->choices->defines.count; i++) {
        Param define = job->choices->defines.items[i];
        if (job->count == 1 || workload_has_param(file->source, define.name) ||
            !any_has_param(job, define.name))
            PUSH(job->arena, defines, define);
    }
    return workload_parse(job->arena, file->path, file->source, defines.items, defines.count,
                          &file->workload);
}

static Error check_memory(const File *file)
{
    const Tensor *largest = &file->workload->tensors.items[0];
    double total = 0;
    double most = 0;
    for (int i = 0; i < file->workload->tensors.count; i++) {
        const Tensor *tensor = &file->workload->tensors.items[i];
        double bytes = type_info[tensor->type].bytes * tensor_kept_share(tensor);
        for (int axis = 0; axis < tensor->rank; axis++)
            bytes *= (double)tensor->axes[axis].bound;
        total += bytes;
        if (bytes > most) {
            most = bytes;
            largest = tensor;
        }
    }
    double memory = (double)host_machine_bytes();
    if (total <= memory)
        return success();
    return failure("%s:%d:%d: the tensors are larger than this machine's memory: they take %.1f GB "
                   "(`%s` takes %.1f GB) of %.1f GB; make them smaller with -D, or name another "
                   "machine's CPU with --target",
                   file->path, largest->position.line, largest->position.column, total / 1e9,
                   largest->name, most / 1e9, memory / 1e9);
}

static Error check_index_data(Arena *arena, const File *file, const Task *task)
{
    TensorSet index_data = workload_index_data(file->workload);
    Text names = {.arena = arena};
    Text flags = {.arena = arena};
    const Tensor *first = NULL;
    for (int i = 0; i < file->workload->tensors.count; i++) {
        const Tensor *tensor = &file->workload->tensors.items[i];
        if (!(index_data >> i & 1) || tensor->body || tensor->has_range || task_input_for(task, i))
            continue;
        text_add(&names, "%s`%s`", first ? ", " : "", tensor->name);
        text_add(&flags, " --input %s=FILE.npy", tensor->name);
        first = first ? first : tensor;
    }
    if (!first)
        return success();
    return failure("%s:%d:%d: indices or extents depend on %s, so random test data will not "
                   "do: give each a range, `in [low, high]`, or real data with%s",
                   file->path, first->position.line, first->position.column, text_string(&names),
                   text_string(&flags));
}

static Error add_inputs(const Job *job, Task *task)
{
    for (int i = 0; i < job->choices->inputs.count; i++) {
        const NamedChoice *input = &job->choices->inputs.items[i];
        if (workload_tensor(task->workload, input->name) >= 0 ||
            !any_has(job, workload_tensor, input->name))
            TRY(task_add_input(job->arena, task, input->name, input->text));
    }
    return success();
}

static Error gather_sizes(const Job *job, const Workload *workload, SizeValues values[MAX_SIZES])
{
    for (int i = 0; i < job->choices->sizes.count; i++) {
        const NamedChoice *choice = &job->choices->sizes.items[i];
        if (!any_has(job, workload_size, choice->name))
            return failure("--at %s: the workload has no `size` of that name", choice->name);
        int size = workload_size(workload, choice->name);
        for (int j = 0; size >= 0 && j < choice->values.count; j++)
            PUSH(job->arena, values[size], choice->values.items[j]);
    }
    return success();
}

static Error add_record(const Job *job, const File *file, json_t *records)
{
    const TaskChoices *choices = job->choices;
    Task task = {.name = choices->name ? choices->name : file->workload->name,
                 .workload = file->workload,
                 .target = choices->target,
                 .weight = choices->weight,
                 .exact = choices->exact};
    if (choices->for_host)
        TRY(check_memory(file));
    SizeValues values[MAX_SIZES] = {{0}};
    TRY(gather_sizes(job, file->workload, values));
    TRY(add_inputs(job, &task));
    TRY(check_index_data(job->arena, file, &task));
    TRY(task_finish(job->arena, &task, values));
    for (int i = 0; i < file->workload->warnings.count; i++)
        (void)fprintf(stderr, "kiln task: %s\n", file->workload->warnings.items[i]);
    json_t *json = task_to_json(&task);
    if (!json)
        return failure("%s: the workload or the path of an input is not valid UTF-8", file->path);
    json_array_append_new(records, json_pack("{s:i, s:o}", "v", 1, "task", json));
    return success();
}

Error make_task_records(Arena *arena, const Strings *paths, const TaskChoices *choices,
                        json_t *records)
{
    Job job = {arena, choices, NEW_ARRAY(arena, File, paths->count), paths->count};
    for (int i = 0; i < job.count; i++) {
        job.files[i].path = paths->items[i];
        const char *ending = strrchr(paths->items[i], '.');
        if (ending && strcasecmp(ending, ".onnx") == 0)
            return failure("%s is a network, not a workload: 'kiln extract' writes its tasks",
                           paths->items[i]);
        TRY(file_read_text(arena, paths->items[i], MAX_SOURCE_BYTES, &job.files[i].source));
    }
    for (int i = 0; i < job.count; i++)
        TRY(parse_file(&job, &job.files[i]));
    for (int i = 0; i < job.count; i++)
        TRY(add_record(&job, &job.files[i], records));
    return success();
}
