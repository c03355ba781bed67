/* Models as files. Format 1 has its trees as XGBoost saves them, in a string with a checksum. */
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cost/model.h"

#include <float.h>

static const char MODEL_KIND[] = "kiln cost model";

enum { MODEL_FORMAT = 2, LARGEST_MODEL = 256 << 20 };

Error model_write(Arena *arena, const Model *model, const char *path)
{
    const char *const *names = feature_names(arena);
    json_t *columns = json_array();
    for (int i = 0; i < FEATURE_COUNT; i++)
        json_array_append_new(columns, json_string(names[i]));
    json_auto_t *file =
        json_pack("{s:s, s:i, s:i, s:o, s:f, s:O, s:o}", "kind", MODEL_KIND, "format", MODEL_FORMAT,
                  "feature_version", FEATURE_VERSION, "columns", columns, "scale", model->scale,
                  "scales", model->scales, "trees", forest_to_json(&model->forest));
    const char *text = json_text(arena, file, JSON_COMPACT | JSON_REAL_PRECISION(FLT_DECIMAL_DIG));
    if (!*text)
        return failure("cannot write the model as JSON");
    return file_write(path, arena_format(arena, "%s\n", text), strlen(text) + 1);
}

static Columns read_columns(Arena *arena, const json_t *named)
{
    const char *const *names = feature_names(arena);
    Columns columns = {0};
    for (size_t i = 0; i < json_array_size(named); i++) {
        const char *name = json_string_value(json_array_get(named, i));
        int column = FEATURE_COUNT - 1;
        while (column >= 0 && !(name && same_text(name, names[column])))
            column--;
        PUSH(arena, columns, column);
    }
    return columns;
}

static Error read_trees(Arena *arena, const json_t *file, Model *model)
{
    Columns columns = read_columns(arena, json_object_get(file, "columns"));
    if (!model->adds)
        return forest_add(arena, &model->forest, json_object_get(file, "trees"), &columns);
    const char *trees = json_string_value(json_object_get(file, "trees"));
    const char *checksum = json_string_value(json_object_get(file, "checksum"));
    Id actual = id_of_text(trees ? trees : "");
    if (!trees || !checksum || !same_text(checksum, actual.hex))
        return failure("is damaged: its trees do not match their checksum");
    return forest_add_saved(arena, &model->forest, trees, &columns);
}

static Error read_fields(Arena *arena, const char *path, const json_t *file, Model *model)
{
    const char *kind = json_string_value(json_object_get(file, "kind"));
    if (!kind || !same_text(kind, MODEL_KIND))
        return failure("%s is not a kiln cost model, or is cut short ('kiln train -o FILE' makes "
                       "one of a database)",
                       path);
    double format = json_number_value(json_object_get(file, "format"));
    if (format != 1 && format != MODEL_FORMAT)
        return failure("%s has format %g, and this kiln reads formats 1 to %d; train it again",
                       path, format, MODEL_FORMAT);
    double version = json_number_value(json_object_get(file, "feature_version"));
    if (version != FEATURE_VERSION)
        return failure("%s has feature version %g, and this kiln has feature version %d; train it "
                       "again",
                       path, version, FEATURE_VERSION);
    model->scale = json_number_value(json_object_get(file, "scale"));
    model->scales = json_incref(json_object_get(file, "scales"));
    model->adds = format == 1;
    bool positive = model->scale > 0;
    for (void *next = json_object_iter(model->scales); next;
         next = json_object_iter_next(model->scales, next))
        positive = positive && json_number_value(json_object_iter_value(next)) > 0;
    if (!positive && !model->adds)
        return failure("%s is damaged: its scales must be positive numbers", path);
    Error error = read_trees(arena, file, model);
    return error.failed ? failure("%s %s", path, error.message) : success();
}

Error model_read(Arena *arena, const char *name, Model *model)
{
    *model = (Model){.scale = 1};
    if (same_text(name, "analytic"))
        return success();
    const char *path = name;
    if (same_text(name, "builtin"))
        TRY(file_beside_program(arena, "builtin.model", &path));
    char *text = NULL;
    TRY(file_read_text(arena, path, LARGEST_MODEL, &text));
    json_auto_t *file = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
    return read_fields(arena, path, file, model);
}

void model_free(Model *model)
{
    json_decref(model->scales);
    *model = (Model){0};
}
