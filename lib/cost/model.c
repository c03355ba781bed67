#include "cost/model.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"

static const char MODEL_KIND[] = "kiln cost model";

enum { MODEL_FORMAT = 1, LARGEST_MODEL = 256 << 20, MOST_ROWS = 16 };

/* Of the estimated time. Most stores, such as those that clear a tile, come nowhere near it. */
static const double NEGLIGIBLE = 0.01;

static bool matters(const Profile *profile, const Store *store)
{
    int costlier = 0;
    for (int i = 0; i < profile->stores.count; i++)
        costlier += profile->stores.items[i]->seconds > store->seconds;
    return costlier == 0 ||
           (costlier < MOST_ROWS && store->seconds >= NEGLIGIBLE * profile->seconds);
}

Rows rows_of(Arena *arena, const Profile *profile)
{
    Rows rows = {.stores = NEW_ARRAY(arena, const Store *, profile->stores.count + 1)};
    double seconds = 0;
    for (int i = 0; i < profile->stores.count; i++) {
        const Store *store = profile->stores.items[i];
        if (matters(profile, store)) {
            rows.stores[rows.count++] = store;
            seconds += store->seconds;
        }
    }
    rows.features = NEW_ARRAY(arena, Features, rows.count + 1);
    rows.efficiencies = NEW_ARRAY(arena, double, rows.count + 1);
    for (int i = 0; i < rows.count; i++) {
        features_of(profile, rows.stores[i], &rows.features[i]);
        rows.efficiencies[i] = profile->efficiency * rows.stores[i]->seconds / seconds;
        rows.efficiency += rows.efficiencies[i];
    }
    return rows;
}

double model_scale(const Model *model, const char *task_id)
{
    const json_t *scale = json_object_get(model->scales, task_id);
    return scale ? json_number_value(scale) : model->scale;
}

Matrix select_columns(Arena *arena, const Model *model, const Rows *programs, int count)
{
    Matrix matrix = {.columns = model->columns.count};
    for (int i = 0; i < count; i++)
        matrix.rows += programs[i].count;
    float *next = NEW_ARRAY(arena, float, (size_t)matrix.rows *(size_t)matrix.columns);
    matrix.values = next;
    for (const Rows *rows = programs; rows < programs + count; rows++) {
        for (int row = 0; row < rows->count; row++) {
            for (int i = 0; i < matrix.columns; i++)
                *next++ = rows->features[row].values[model->columns.items[i]];
        }
    }
    return matrix;
}

Error model_write(Arena *arena, const Model *model, const char *path)
{
    const char *trees = NULL;
    TRY(booster_save(arena, &model->booster, &trees));
    const char *const *names = feature_names(arena);
    json_t *columns = json_array();
    for (int i = 0; i < model->columns.count; i++)
        json_array_append_new(columns, json_string(names[model->columns.items[i]]));
    Id checksum = id_of_text(trees);
    /* The trees are a string, since XGBoost tells 1 from 1.0 and jq does not. */
    json_t *file =
        json_pack("{s:s, s:i, s:i, s:o, s:f, s:O, s:s, s:s}", "kind", MODEL_KIND, "format",
                  MODEL_FORMAT, "feature_version", FEATURE_VERSION, "columns", columns, "scale",
                  model->scale, "scales", model->scales, "checksum", checksum.hex, "trees", trees);
    const char *text = json_text(arena, file, JSON_COMPACT);
    json_decref(file);
    if (!*text)
        return failure("cannot write the model as JSON");
    return file_write(path, arena_format(arena, "%s\n", text), strlen(text) + 1);
}

static Error read_columns(Arena *arena, const char *path, const json_t *columns, Model *model)
{
    const char *const *names = feature_names(arena);
    for (size_t i = 0; i < json_array_size(columns); i++) {
        const char *name = json_string_value(json_array_get(columns, i));
        int column = 0;
        while (column < FEATURE_COUNT && !(name && same_text(name, names[column])))
            column++;
        if (column == FEATURE_COUNT)
            return failure("%s uses the unknown feature %s; train it again", path,
                           name ? name : "");
        PUSH(arena, model->columns, column);
    }
    return model->columns.count ? success() : failure("%s is damaged: it has no columns", path);
}

static Error read_fields(Arena *arena, const char *path, const json_t *file, Model *model)
{
    const char *kind = json_string_value(json_object_get(file, "kind"));
    if (!kind || !same_text(kind, MODEL_KIND))
        return failure("%s is not a kiln cost model, or is cut short ('kiln train -o FILE' makes "
                       "one of a database)",
                       path);
    double format = json_number_value(json_object_get(file, "format"));
    if (format != MODEL_FORMAT)
        return failure("%s has format %g, and this kiln reads format %d; train it again", path,
                       format, MODEL_FORMAT);
    double version = json_number_value(json_object_get(file, "feature_version"));
    if (version != FEATURE_VERSION)
        return failure("%s has feature version %g, and this kiln has feature version %d; train it "
                       "again",
                       path, version, FEATURE_VERSION);
    const char *trees = json_string_value(json_object_get(file, "trees"));
    const char *checksum = json_string_value(json_object_get(file, "checksum"));
    Id actual = id_of_text(trees ? trees : "");
    if (!trees || !checksum || !same_text(checksum, actual.hex))
        return failure("%s is damaged: its trees do not match their checksum", path);
    TRY(read_columns(arena, path, json_object_get(file, "columns"), model));
    model->scale = json_number_value(json_object_get(file, "scale"));
    model->scales = json_incref(json_object_get(file, "scales"));
    return booster_load(arena, &model->booster, trees);
}

Error model_read(Arena *arena, const char *path, Model *model)
{
    *model = (Model){0};
    char *text = NULL;
    TRY(file_read_text(arena, path, LARGEST_MODEL, &text));
    json_t *file = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
    Error error = read_fields(arena, path, file, model);
    json_decref(file);
    return error;
}

void model_free(Model *model)
{
    booster_free(&model->booster);
    json_decref(model->scales);
    *model = (Model){0};
}
