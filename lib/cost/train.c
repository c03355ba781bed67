#include "cost/train.h"

#include "base/random.h"
#include "base/text.h"

#include <math.h>
#include <stdlib.h>

/* Each tree sees only some of the columns. That costs less, and many columns say the same. */
static const BoosterSetting settings[] = {
    {"base_score", "0"},
    {"tree_method", "exact"},
    {"max_depth", "5"},
    {"eta", "0.3"},
    {"min_child_weight", "0.5"},
    {"lambda", "2"},
    {"gamma", "0.0002"},
    {"colsample_bytree", "0.3"},
    {"seed", "1"},
    {0},
};

/* Fast programs count most, but a failure must count for something. */
static double weight_of(const Example *example)
{
    return 0.2 + example->throughput;
}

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

/* `corrections` are what the trees give for its rows. */
static double score_of(const Model *model, const Example *example, const float *corrections)
{
    double score = model_scale(model, example->task.hex) * example->rows.efficiency;
    for (int row = 0; row < example->rows.count; row++)
        score += corrections[row];
    return score;
}

/* The factor that takes efficiency nearest to throughput. */
static double fit_scale(const Examples *examples, int first, int end)
{
    double products = 0;
    double squares = 0;
    for (const Example *example = examples->items + first; example < examples->items + end;
         example++) {
        double efficiency = example->rows.efficiency;
        products += weight_of(example) * efficiency * example->throughput;
        squares += weight_of(example) * efficiency * efficiency;
    }
    return squares > 0 ? products / squares : 1;
}

/* Leaves out the features that are constant, or the same as an earlier one. */
static void choose_columns(Arena *arena, const Examples *examples, Model *model)
{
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
    for (int column = 0; column < FEATURE_COUNT; column++) {
        int same = 0;
        while (hashes[same] != hashes[column])
            same++;
        if (varies[column] && same == column)
            PUSH(arena, model->columns, column);
    }
    if (model->columns.count == 0)
        PUSH(arena, model->columns, 0);
}

static Matrix gather_rows(Arena *arena, const Examples *examples, const Model *model)
{
    Rows *programs = NEW_ARRAY(arena, Rows, examples->count);
    for (int i = 0; i < examples->count; i++)
        programs[i] = examples->items[i].rows;
    return select_columns(arena, model, programs, examples->count);
}

/* Squared error of the sum of a program's rows. They all move at once, so their number is in the
 * hessian; without it, a program of many stages would overshoot. */
static void pack_sum_objective(const Examples *examples, const Model *model, const float *fitted,
                               float *gradients, float *hessians)
{
    for (int i = 0, first = 0; i < examples->count; i++) {
        const Example *example = &examples->items[i];
        int end = first + example->rows.count;
        double score = score_of(model, example, fitted + first);
        for (int row = first; row < end; row++) {
            gradients[row] = (float)(weight_of(example) * (score - example->throughput));
            hessians[row] = (float)(weight_of(example) * fmax(example->rows.count / 2.0, 1));
        }
        first = end;
    }
}

static Error train_model(Arena *arena, const Examples *examples, int64_t rounds, Model *model)
{
    model->scale = fit_scale(examples, 0, examples->count);
    model->scales = json_object();
    for (int first = 0, end = 0; first < examples->count; first = end) {
        end = task_end(examples, first);
        json_object_set_new(model->scales, examples->items[first].task.hex,
                            json_real(fit_scale(examples, first, end)));
    }
    choose_columns(arena, examples, model);
    Matrix matrix = gather_rows(arena, examples, model);
    float *gradients = NEW_ARRAY(arena, float, matrix.rows);
    float *hessians = NEW_ARRAY(arena, float, matrix.rows);
    TRY(booster_start(&model->booster, matrix, settings));
    for (int64_t round = 0; round < rounds; round++) {
        const float *fitted = NULL;
        TRY(booster_fitted(&model->booster, &fitted));
        pack_sum_objective(examples, model, fitted, gradients, hessians);
        TRY(booster_add_tree(&model->booster, gradients, hessians, matrix.rows));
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
static Error report_accuracy(Arena *arena, const Model *model, const Examples *trained,
                             const Examples *held, int64_t picks)
{
    const Examples *examples = held->count > 0 ? held : trained;
    Matrix matrix = gather_rows(arena, examples, model);
    const float *corrections = NULL;
    TRY(booster_predict(&model->booster, matrix, &corrections));
    Keyed *scored = NEW_ARRAY(arena, Keyed, examples->count);
    double squares = 0;
    for (int i = 0; i < examples->count; i++) {
        const Example *example = &examples->items[i];
        scored[i] = (Keyed){score_of(model, example, corrections), example};
        corrections += example->rows.count;
        squares += example->rows.count * pow(scored[i].key - example->throughput, 2);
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
            tasks, tasks == 1 ? "" : "s", sqrt(squares / matrix.rows), (long long)picks,
            peaks / tasks);
    return success();
}

Error train_on_records(Arena *arena, const Command *command, Training *job)
{
    Examples examples = {0};
    Examples held = {0};
    TRY(read_examples(arena, command, job, &examples));
    if (examples.count == 0)
        return failure("no record has a %s time to learn from ('kiln run' gives them one)",
                       job->kind);
    hold_out(arena, job->share, (uint64_t)job->seed, &examples, &held);
    Model model = {0};
    Error error = train_model(arena, &examples, job->rounds, &model);
    if (!error.failed)
        error = model_write(arena, &model, job->output);
    if (!error.failed)
        error = report_accuracy(arena, &model, &examples, &held, job->peak_count);
    model_free(&model);
    return error;
}
