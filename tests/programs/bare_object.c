/* bare_object PREFIX: compiles the record on stdin as a network's kernel, to stdout. */
#include "codegen/compile.h"
#include "lower/lower.h"
#include "record/record.h"

static Error compile(Arena *arena, const json_t *record, const char *prefix, Code *object)
{
    const Task *task = NULL;
    Strings steps = {0};
    Program *program = NULL;
    TRY(task_from_record(record, &task));
    TRY(record_steps(arena, record, &steps));
    TRY(lower_steps(arena, task, &steps, &program));
    return compile_program(arena, task, program, prefix, CODE_BARE, object);
}

int main(int argc, char **argv)
{
    SCOPED_ARENA(arena);
    json_auto_t *record = json_loadf(stdin, 0, NULL);
    Code object = {0};
    Error error = argc == 2 ? compile(&arena, record, argv[1], &object) : failure("give a prefix");
    fputs(error.message, stderr);
    return error.failed || fwrite(object.bytes, object.length, 1, stdout) != 1;
}
