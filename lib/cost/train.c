#include "cost/train.h"

#include "base/random.h"
#include "base/text.h"
#include "cost/booster.h"

#include <math.h>
#include <stdlib.h>

enum { MANY_ROWS = 10000 }; /* more than a search of one task has */

/* The sum of all the trees' learning rates, which is what it takes to fit a large database. */
static const double ALL_STEPS = 24, LARGEST_STEP = 0.3;

/* The label of a failure, and of anything as slow. */
static const double LEAST_THROUGHPUT = 0.03;

/* An error in a time's logarithm beyond this may be a disturbed timing, and pulls no harder. */
static const double USUAL_ERROR = 0.3;

static int task_end(const Examples *examples, int first)
{
    int end = first;
    while (end < examples->count &&
           same_text(examples->items[end].task.hex, examples->items[first].task.hex))
        end++;
    return end;
}

typedef struct {
    double key;
    const Example *example;
} Keyed;

/* Ties go by the schedule, so that they are not broken by age or by speed. */
static int highest_first(const void *left_pointer, const void *right_pointer)
{
    const Keyed *left = left_pointer;
    const Keyed *right = right_pointer;
    if (left->key != right->key)
        return left->key > right->key ? -1 : 1;
    return strcmp(left->example->schedule.hex, right->example->schedule.hex);
}

/* Moves `share` of each task's examples, chosen by the seed, to `held`. */
static void hold_out(Arena *arena, double share, uint64_t seed, Examples *examples, Examples *held)
{
    Examples kept = {0};
    Keyed *lots = NEW_ARRAY(arena, Keyed, examples->count);
    for (int first = 0, end = 0; first < examples->count; first = end) {
        end = task_end(examples, first);
        for (int i = first; i < end; i++) {
            Random random = random_stream(seed, examples->items[i].schedule.hex);
            lots[i] = (Keyed){random_unit(&random), &examples->items[i]};
        }
        qsort(lots + first, (size_t)(end - first), sizeof *lots, highest_first);
        int cut = first + (int)fmin(round(share * (end - first)), end - first - 1);
        for (int i = first; i < cut; i++)
            PUSH(arena, *held, *lots[i].example);
        for (int i = cut; i < end; i++)
            PUSH(arena, kept, *lots[i].example);
    }
    *examples = kept;
}

/* Leaves out the features that are constant, or the same as an earlier one. */
static Columns choose_columns(Arena *arena, const Examples *examples, int first_column)
{
    Columns columns = {0};
    uint64_t hashes[FEATURE_COUNT] = {0};
    bool varies[FEATURE_COUNT] = {false};
    const Features *first = NULL;
    for (int i = 0; i < examples->count; i++) {
        const Rows *rows = &examples->items[i].rows;
        for (const Features *row = rows->features; row < rows->features + rows->count; row++) {
            first = first ? first : row;
            for (int column = 0; column < FEATURE_COUNT; column++) {
                uint32_t bits = 0;
                memcpy(&bits, &row->values[column], sizeof bits);
                hashes[column] = random_bits(&(Random){hashes[column] + bits});
                varies[column] = varies[column] || row->values[column] != first->values[column];
            }
        }
    }
    for (int column = first_column; column < FEATURE_COUNT; column++) {
        int same = first_column;
        while (hashes[same] != hashes[column])
            same++;
        if (varies[column] && same == column)
            PUSH(arena, columns, column);
    }
    if (columns.count == 0)
        PUSH(arena, columns, first_column);
    return columns;
}

static Matrix gather_rows(Arena *arena, const Examples *examples, const Columns *columns)
{
    Matrix matrix = {.columns = columns->count};
    for (int i = 0; i < examples->count; i++)
        matrix.rows += examples->items[i].rows.count;
    float *next = NEW_ARRAY(arena, float, (size_t)matrix.rows *(size_t)matrix.columns);
    matrix.values = next;
    for (int i = 0; i < examples->count; i++) {
        const Rows *rows = &examples->items[i].rows;
        for (const Features *row = rows->features; row < rows->features + rows->count; row++) {
            for (int column = 0; column < columns->count; column++)
                *next++ = row->values[columns->items[column]];
        }
    }
    return matrix;
}

/* The logarithm of the factor that would take the example's efficiency to its throughput. */
static double shortfall(const Example *example)
{
    return log(fmax(example->throughput, LEAST_THROUGHPUT) / example->rows.efficiency);
}

/* The factor that takes efficiency nearest to throughput. The trees need not learn it, since it
 * changes no order. */
static double fit_scale(const Examples *examples, int first, int end)
{
    double sum = 0;
    double weight = 0;
    for (const Example *example = examples->items + first; example < examples->items + end;
         example++) {
        sum += example->weight * shortfall(example);
        weight += example->weight;
    }
    return exp(sum / weight);
}

/* Programs count as they are fast, or are thought to be, since only those are ever chosen. */
static double weight_of(double throughput, double expected, double error)
{
    if (throughput == 0)
        return fmin(LEAST_THROUGHPUT + (10 * expected), 1);
    return (LEAST_THROUGHPUT + fmin(fmax(throughput, expected), 1)) *
           fmin(USUAL_ERROR / fabs(error), 1);
}

/* Squared error of the logarithm of a program's time. Each row answers for its share of it. */
static void find_gradients(const Examples *examples, float *gradients, float *hessians)
{
    for (int first = 0, end = 0; first < examples->count; first = end) {
        end = task_end(examples, first);
        double scale = fit_scale(examples, first, end);
        for (Example *example = examples->items + first; example < examples->items + end;
             example++) {
            const Rows *rows = &example->rows;
            double error = shortfall(example) - log(scale);
            example->weight = weight_of(example->throughput, scale * rows->efficiency, error);
            for (int row = 0; row < rows->count; row++) {
                *gradients++ = (float)(example->weight * rows->shares[row] * error);
                *hessians++ = (float)(example->weight * rows->shares[row]);
            }
        }
    }
}

/* Each tree sees only some of the columns. That costs less, and many columns say the same. */
static Error start_booster(Arena *arena, Booster *booster, Matrix matrix, int64_t rounds)
{
    bool many = matrix.rows > MANY_ROWS;
    const BoosterSetting settings[] = {
        {"base_score", "0"},
        {"tree_method", many ? "hist" : "exact"},
        {"max_depth", many ? "7" : "5"},
        {"eta", arena_format(arena, "%g", fmin(ALL_STEPS / (double)rounds, LARGEST_STEP))},
        {"min_child_weight", many ? "3" : "0.5"},
        {"lambda", "2"},
        {"gamma", "0.0002"},
        {"colsample_bytree", "0.3"},
        {"seed", "1"},
        {0},
    };
    return booster_start(booster, matrix, settings);
}

/* Adds trees to the forest, and corrects the examples' rows by them. */
static Error grow_trees(Arena *arena, const Examples *examples, const Training *job, Forest *forest)
{
    __attribute__((cleanup(booster_free))) Booster booster = {0};
    Columns columns = choose_columns(arena, examples, job->relative ? FIRST_RELATIVE_FEATURE : 0);
    Matrix matrix = gather_rows(arena, examples, &columns);
    float *gradients = NEW_ARRAY(arena, float, matrix.rows);
    float *hessians = NEW_ARRAY(arena, float, matrix.rows);
    float *applied = NEW_ARRAY(arena, float, matrix.rows);
    float *latest = NEW_ARRAY(arena, float, matrix.rows);
    TRY(start_booster(arena, &booster, matrix, job->rounds));
    for (int64_t round = 0; round < job->rounds; round++) {
        const float *fitted = NULL;
        find_gradients(examples, gradients, hessians);
        TRY(booster_add_tree(&booster, gradients, hessians, matrix.rows));
        TRY(booster_fitted(&booster, &fitted));
        for (int row = 0; row < matrix.rows; row++) {
            latest[row] = fitted[row] - applied[row];
            applied[row] = fitted[row];
        }
        for (int i = 0, row = 0; i < examples->count; row += examples->items[i++].rows.count)
            correct_rows(&examples->items[i].rows, latest + row);
    }
    const char *saved = NULL;
    TRY(booster_save(arena, &booster, &saved));
    Error error = forest_add_saved(arena, forest, saved, &columns);
    return error.failed ? failure("the model from XGBoost %s", error.message) : success();
}

/* Afterwards the rows of both lists are as the new model has them. */
static Error extend_model(Arena *arena, const Examples *examples, const Examples *held,
                          const Training *job, Model *model)
{
    for (Example *example = examples->items; example < examples->items + examples->count;
         example++) {
        example->weight = LEAST_THROUGHPUT + example->throughput;
        apply_forest(arena, &model->forest, &example->rows);
    }
    TRY(grow_trees(arena, examples, job, &model->forest));
    for (int i = 0; i < held->count; i++)
        apply_forest(arena, &model->forest, &held->items[i].rows);
    model->scale = fit_scale(examples, 0, examples->count);
    json_decref(model->scales);
    model->scales = json_object();
    for (int first = 0, end = 0; first < examples->count; first = end) {
        end = task_end(examples, first);
        json_object_set_new(model->scales, examples->items[first].task.hex,
                            json_real(fit_scale(examples, first, end)));
    }
    return success();
}

/* The mean of the best throughput so far over the first picks, as a share of the best of all. */
static double peak_score(Keyed *scored, int count, int64_t picks)
{
    qsort(scored, (size_t)count, sizeof *scored, highest_first);
    double best = 0;
    double sum = 0;
    for (int i = 0; i < count; i++) {
        best = fmax(best, scored[i].example->throughput);
        sum += i < picks ? best : 0;
    }
    return best > 0 ? sum / fmin((double)picks, count) / best : 1;
}

/* On the held-out examples, or if there are none on those that it was trained on. */
static void report_accuracy(Arena *arena, const Model *model, const Examples *trained,
                            const Examples *held, int64_t picks)
{
    const Examples *examples = held->count > 0 ? held : trained;
    Keyed *scored = NEW_ARRAY(arena, Keyed, examples->count);
    double squares = 0;
    double rows = 0;
    for (int i = 0; i < examples->count; i++) {
        const Example *example = &examples->items[i];
        scored[i] =
            (Keyed){model_scale(model, example->task.hex) * example->rows.efficiency, example};
        squares += example->rows.count * pow(scored[i].key - example->throughput, 2);
        rows += example->rows.count;
    }
    int tasks = 0;
    double peaks = 0;
    for (int first = 0, end = 0; first < examples->count; first = end, tasks++) {
        end = task_end(examples, first);
        peaks += peak_score(scored + first, end - first, picks);
    }
    fprintf(stderr,
            "kiln train: trained on %d records; on %s of %d task%s: pack-sum RMSE %.4f, "
            "average peak score@%lld %.4f\n",
            trained->count,
            held->count > 0 ? arena_format(arena, "%d held-out records", held->count)
                            : "those same records",
            tasks, tasks == 1 ? "" : "s", sqrt(squares / rows), (long long)picks, peaks / tasks);
}

static Error train_from(Arena *arena, const Command *command, Training *job, Model *model)
{
    Examples examples = {0};
    Examples held = {0};
    TRY(model_read(arena, job->start, model));
    if (model->adds)
        return failure("%s has format 1, which cannot be added to; train on its databases instead",
                       job->start);
    TRY(read_examples(arena, command, job, &examples));
    if (examples.count == 0)
        return failure("no record has a %s time to learn from ('kiln run' gives them one)",
                       job->kind);
    hold_out(arena, job->share, (uint64_t)job->seed, &examples, &held);
    TRY(extend_model(arena, &examples, &held, job, model));
    /* A model for other workloads has no use for the scales of these. */
    json_auto_t *none = json_object();
    Model saved = *model;
    saved.scales = job->relative ? none : model->scales;
    TRY(model_write(arena, &saved, job->output));
    report_accuracy(arena, model, &examples, &held, job->peak_count);
    return success();
}

Error train_on_records(Arena *arena, const Command *command, Training *job)
{
    Model model = {0};
    Error error = train_from(arena, command, job, &model);
    model_free(&model);
    return error;
}
