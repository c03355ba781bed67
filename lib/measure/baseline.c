/* Carrying the scale of a task's times from one call of `run` to the next. */
#include "base/text.h"
#include "measure/session.h"
#include "record/embed.h"

#include <math.h>
#include <stdlib.h>

/* The best of many noisy times is too good. Were it the control, the next call's times would all
 * be as much too good, and its best more so. A race's times are fresh, and an old record was not
 * chosen for its time. */
static int most_trusted_first(const void *left, const void *right, void *context)
{
    Standing *const *standings = (Standing *const *)context;
    const Standing *first = standings[*(const int *)left];
    const Standing *second = standings[*(const int *)right];
    if (fmax(first->judged, second->judged) * MUCH_BETTER > standings[0]->judged)
        return *(const int *)left - *(const int *)right;
    if (first->won_race != second->won_race)
        return first->won_race ? -1 : 1;
    bool older = first->at != second->at ? first->at < second->at : first->order < second->order;
    return older != first->won_race ? -1 : 1;
}

static const char *measured_artifact(Arena *arena, Ranking *baseline, int task, int place)
{
    json_t *record = NULL;
    const char *path = NULL;
    if (ranking_record(baseline, task, place, &record).failed)
        return NULL;
    const char *kind = record_text(record, "result", "kind");
    bool usable =
        kind && same_text(kind, "measured") && !find_artifact(arena, record, &path).failed;
    json_decref(record);
    return usable ? path : NULL;
}

Control baseline_control(Arena *arena, Ranking *baseline, int task)
{
    int count = ranking_count(baseline, task);
    int all = 0;
    Standing *const *standings = ranking_standings(baseline, task, &all);
    int *places = NEW_ARRAY(arena, int, count + 1);
    for (int place = 0; place < count; place++)
        places[place] = place;
    qsort_r(places, (size_t)count, sizeof *places, most_trusted_first, (void *)standings);
    for (int i = 0; i < count; i++) {
        double seconds = standings[places[i]]->seconds;
        const char *path = seconds > 0 ? measured_artifact(arena, baseline, task, places[i]) : NULL;
        if (path)
            return (Control){
                .path = path, .seconds = seconds, .best = fmin(seconds, standings[0]->judged)};
    }
    return (Control){0};
}
