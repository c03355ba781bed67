/* How one task's search went. */
#include "page/sections.h"

#include <math.h>
#include <stdlib.h>

enum { WIDTH = 520, HEIGHT = 320, LONGEST_PAUSE = 60 };
/* Beyond this, a number is damage, and gnuplot could not scale an axis for it. */
static const double LARGEST_PLOTTED = 1e15;

typedef struct {
    double x, y;
    int place;
} Point;

typedef LIST(Point) Points;

typedef struct {
    Arena *arena;
    const TaskProgress *task;
    LIST(TimedTrial) timings; /* those that stand, of the best's kind */
    int most_points;
    double work; /* over a time, gives what is plotted */
    const char *speed_label;
} Search;

static int by_x(const void *left_pointer, const void *right_pointer)
{
    const Point *left = left_pointer;
    const Point *right = right_pointer;
    return left->x != right->x ? COMPARE(left->x, right->x) : left->place - right->place;
}

/* An even share of the points, as the block $trials. */
static void add_trials(Text *script, const Points *points, int most)
{
    int stride = (points->count + most - 1) / most;
    text_add(script, "$trials << END\n");
    for (int i = 0; i < points->count; i += stride)
        text_add(script, "%.6g %.6g\n", points->items[i].x, points->items[i].y);
    text_add(script, "END\n");
}

static const char *count_text(const Search *search, int count)
{
    int stride = (count + search->most_points - 1) / search->most_points;
    return stride > 1 ? arena_format(search->arena, "One in %d of %d trials", stride, count)
                      : arena_format(search->arena, "%d trial%s", count, plural(count));
}

/* Sets x to the seconds spent tuning, and returns whether there were pauses to leave out. */
static bool close_pauses(Points *points)
{
    qsort(points->items, (size_t)points->count, sizeof *points->items, by_x);
    bool paused = false;
    double before = points->items[0].x;
    double spent = 0;
    for (int i = 0; i < points->count; i++) {
        double gap = points->items[i].x - before;
        before = points->items[i].x;
        paused = paused || gap > LONGEST_PAUSE;
        spent += gap > LONGEST_PAUSE ? 1 : gap;
        points->items[i].x = spent;
    }
    return paused;
}

static bool all_have_dates(const Search *search)
{
    bool differ = false;
    for (int i = 0; i < search->timings.count; i++) {
        if (isnan(search->timings.items[i].at))
            return false;
        differ = differ || search->timings.items[i].at != search->timings.items[0].at;
    }
    return differ;
}

static Error add_best_so_far(Text *html, const Search *search)
{
    bool dated = all_have_dates(search);
    Points points = {0};
    for (int i = 0; i < search->timings.count; i++) {
        const TimedTrial *timing = &search->timings.items[i];
        PUSH(search->arena, points,
             (Point){dated ? timing->at : i + 1, search->work / timing->seconds, i});
    }
    bool paused = dated && close_pauses(&points);
    Figure figure = {"Best so far against time", "", WIDTH, HEIGHT, {.arena = search->arena}};
    add_trials(&figure.script, &points, search->most_points);
    Point best = {0};
    text_add(&figure.script, "$best << END\n");
    for (int i = 0; i < points.count; i++) {
        bool gained = points.items[i].y > best.y;
        best = (Point){points.items[i].x, fmax(best.y, points.items[i].y), i};
        if (gained || i == points.count - 1)
            text_add(&figure.script, "%.6g %.6g\n", best.x, best.y);
    }
    double winner = search->work / search->task->seconds;
    text_add(&figure.script,
             "END\nset xlabel '%s'\nset ylabel '%s'\nplot [0:%g][0:%g] $trials " STYLE_TRIALS
             ", %g " STYLE_GUIDE ", $best with steps " STYLE_BEST "\n",
             dated ? "seconds of tuning" : "trial", search->speed_label, 1.02 * best.x,
             1.08 * fmax(best.y, winner), winner);
    figure.caption = arena_format(
        search->arena, "%s. The dashed line is the winner's speed, which a race measures afresh.%s",
        count_text(search, points.count),
        paused ? " Pauses of over a minute are left out."
               : (dated ? "" : " The records do not tell their dates apart."));
    return add_figure(html, &figure);
}

/* Replaces each x by its rank, which equal values share, and swaps x and y. */
static void rank_and_swap(Point *points, int count)
{
    qsort(points, (size_t)count, sizeof *points, by_x);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && points[end].x == points[first].x)
            end++;
        for (int i = first; i < end; i++)
            points[i] = (Point){points[i].y, (first + end - 1) / 2.0, points[i].place};
    }
}

/* Spearman's. NAN if either side is constant. */
static double rank_correlation(Arena *arena, const Points *points)
{
    Point *ranks = arena_copy(arena, points->items, sizeof *ranks * (size_t)points->count);
    rank_and_swap(ranks, points->count);
    rank_and_swap(ranks, points->count);
    double mean = (points->count - 1) / 2.0;
    double together = 0;
    double x_spread = 0;
    double y_spread = 0;
    for (int i = 0; i < points->count; i++) {
        together += (ranks[i].x - mean) * (ranks[i].y - mean);
        x_spread += (ranks[i].x - mean) * (ranks[i].x - mean);
        y_spread += (ranks[i].y - mean) * (ranks[i].y - mean);
    }
    return x_spread * y_spread > 0 ? together / sqrt(x_spread * y_spread) : NAN;
}

static Points predictions(const Search *search, bool scored)
{
    Points points = {0};
    for (int i = 0; i < search->timings.count; i++) {
        const TimedTrial *timing = &search->timings.items[i];
        double predicted = scored ? timing->score : search->work / timing->estimate;
        if (fabs(predicted) < LARGEST_PLOTTED)
            PUSH(search->arena, points, (Point){predicted, search->work / timing->seconds, i});
    }
    return points;
}

static Error add_predictions(Text *html, const Search *search)
{
    Points scores = predictions(search, true);
    Points estimates = predictions(search, false);
    bool scored = scores.count >= estimates.count;
    const Points *points = scored ? &scores : &estimates;
    if (points->count == 0) {
        add_note(html, "No predictions to set against these times: the records have no score.");
        return success();
    }
    Figure figure = {arena_format(search->arena, "Predicted against %s", search->task->kind),
                     "",
                     WIDTH,
                     HEIGHT,
                     {.arena = search->arena}};
    add_trials(&figure.script, points, search->most_points);
    Point most = {0};
    double least = 0;
    for (int i = 0; i < points->count; i++) {
        most = (Point){fmax(most.x, points->items[i].x), fmax(most.y, points->items[i].y), 0};
        least = fmin(least, points->items[i].x);
    }
    text_add(&figure.script,
             "set xlabel '%s%s'\nset ylabel '%s'\nplot [%g:%g][0:%g] $trials " STYLE_TRIALS "%s\n",
             scored ? "score when proposed" : "predicted ", scored ? "" : search->speed_label,
             search->speed_label, 1.05 * least, most.x > 0 ? 1.05 * most.x : 1, 1.08 * most.y,
             scored ? "" : ", x " STYLE_GUIDE);
    double correlation = rank_correlation(search->arena, points);
    figure.caption = arena_format(
        search->arena, "%s%s. %s", count_text(search, points->count),
        isnan(correlation) ? ""
                           : arena_format(search->arena, ", rank correlation %.2f", correlation),
        scored ? "Each score is from the model of the trial's own round."
               : "They have no score, so the analytic model predicts them.");
    return add_figure(html, &figure);
}

static bool is_plottable(const Search *search, double seconds)
{
    double speed = search->work / seconds;
    return speed > 1 / LARGEST_PLOTTED && speed < LARGEST_PLOTTED;
}

Error add_search_figures(Text *html, const TaskProgress *task, const TaskHistory *history,
                         int points)
{
    SCOPED_ARENA(arena);
    Search search = {.arena = &arena, .task = task, .most_points = points};
    bool has_speed = is_real_time(task->kind) && task->flops > 0;
    search.work = has_speed ? task->flops / 1e9 : task->seconds;
    search.speed_label = has_speed ? "GFLOP/s" : "share of the best speed";
    if (!same_text(task->kind, "measured"))
        search.speed_label =
            arena_format(&arena, "%s (%s)", search.speed_label, plain_label(&arena, task->kind));
    for (int i = 0; i < history->timings.count; i++) {
        const TimedTrial *timing = &history->timings.items[i];
        bool withdrawn =
            i < json_integer_value(json_object_get(history->failed_at, timing->schedule));
        if (!withdrawn && timing->kind_number == task->kind_number &&
            is_plottable(&search, timing->seconds))
            PUSH(&arena, search.timings, *timing);
    }
    if (search.timings.count == 0 || !is_plottable(&search, task->seconds)) {
        add_note(html, "No trials to plot.");
        return success();
    }
    text_add(html, "<div class=\"figures\">\n");
    TRY(add_best_so_far(html, &search));
    TRY(add_predictions(html, &search));
    text_add(html, "</div>\n");
    return success();
}
