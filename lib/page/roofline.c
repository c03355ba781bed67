/* Each measured winner's speed against its arithmetic intensity, one figure for each machine. */
#include "base/integer.h"
#include "measure/peak.h"
#include "page/sections.h"
#include "target/host.h"

#include <math.h>
#include <sys/utsname.h>

enum { MOST_MACHINES = 8, MOST_NUMBERED = 60, WIDTH = 620, HEIGHT = 480 };
/* Roughly, the pixels that the axes' labels take, and that a winner's number does. */
enum { AXIS_WIDTH = 90, AXIS_HEIGHT = 70, LABEL_WIDTH = 14, LABEL_HEIGHT = 10 };

/* So much is read to time the memory, even where the caches say that they are small. */
static const int64_t LEAST_FOR_MEMORY = (int64_t)256 << 20;

typedef struct {
    const char *name; /* "L2" */
    double speed;     /* bytes a second */
} Bandwidth;

typedef struct {
    double peak;                /* f32 operations a second; 0 if there is no way to measure it */
    LIST(Bandwidth) bandwidths; /* the nearest cache first, and memory last */
} Ceilings;

typedef struct {
    int number; /* its row in the tuning table */
    const char *name;
    double intensity, gigaflops;
} Winner;

typedef struct {
    const char *title, *host;
    const Target *target;
    LIST(Winner) winners;
} Machine;

typedef LIST(Machine) Machines;

typedef struct {
    double left, right, bottom, top;
} Frame;

static Error check_is_here(Arena *arena, const char *host, const Target *target)
{
    struct utsname system;
    if (target_is_gpu(target))
        return failure("kiln does not measure those of a GPU");
    if (uname(&system) != 0 || !same_text(system.nodename, host))
        return failure("these times are from another machine; make the report there");
    if (target_runs_here(target).failed)
        return failure("this CPU cannot run the target's code");
    if (target->threads > host_threads())
        return failure("the target has %d threads, and only %d can run here", target->threads,
                       host_threads());
    /* Containers on different machines often share a name. A target that names a level, such as
     * x86-64-v3, has nothing to tell them apart by. */
    Target here;
    TRY(target_from_name(arena, "host", &here));
    if (!same_text(here.cpu, target->cpu) && strncmp(target->cpu, "x86-64", strlen("x86-64")) != 0)
        return failure("this CPU is a %s", here.cpu);
    return success();
}

static void add_bandwidth(Arena *arena, Ceilings *ceilings, const char *name, int threads,
                          int64_t bytes_in_all)
{
    double speed = measure_bandwidth(threads, bytes_in_all / threads);
    if (speed > 0)
        PUSH(arena, ceilings->bandwidths, (Bandwidth){name, speed});
}

/* For kernels of `target` that were timed on `host`. An error says why there are none. */
static Error measure_ceilings(Arena *arena, const char *host, const Target *target,
                              Ceilings *ceilings)
{
    TRY(check_is_here(arena, host, target));
    int threads = target->threads;
    ceilings->peak = measure_core_peak(target) * threads;
    int64_t second = host_cache_bytes(2) * threads;
    int64_t third = host_cache_bytes(3);
    add_bandwidth(arena, ceilings, "L2", threads, second / 2);
    if (third > 2 * second)
        add_bandwidth(arena, ceilings, "L3", threads, smaller(4 * second, third * 3 / 4));
    int64_t beyond_caches = larger(LEAST_FOR_MEMORY, 4 * (second + third));
    if (beyond_caches < host_memory_bytes() / 2)
        add_bandwidth(arena, ceilings, "memory", threads, beyond_caches);
    return ceilings->peak > 0 || ceilings->bandwidths.count > 0
               ? success()
               : failure("they could not be measured");
}

/* Every input, constant and output moved once. A geometric mean, as the task's FLOP are. */
static double least_bytes(const Task *task)
{
    double mean = 1;
    for (int point = 0; point < task->point_count; point++)
        mean *= pow((double)workload_bytes(task->workload, task->points[point], false),
                    1.0 / task->point_count);
    return mean;
}

static Machine *find_machine(Arena *arena, Machines *machines, const char *host,
                             const Target *target)
{
    const char *title =
        target_is_gpu(target)
            ? arena_format(arena, "%s on %s", target->cpu, host)
            : arena_format(arena, "%s on %s: %d thread%s, %d-bit vectors", target->cpu, host,
                           target->threads, plural(target->threads), 8 * target->vector_bytes);
    for (int i = 0; i < machines->count; i++) {
        if (same_text(machines->items[i].title, title))
            return &machines->items[i];
    }
    PUSH(arena, *machines, (Machine){.title = title, .host = host, .target = target});
    return &machines->items[machines->count - 1];
}

static bool is_plausible(double value)
{
    return value > 1e-12 && value < 1e12;
}

static Machines place_winners(Arena *arena, const Progress *progress)
{
    Machines machines = {0};
    for (int i = 0; i < progress->tasks.count; i++) {
        const TaskProgress *row = &progress->tasks.items[i];
        const Task *task = NULL;
        if (!row->best || !same_text(row->kind, "measured") ||
            task_from_record(row->best, &task).failed)
            continue;
        Winner winner = {i + 1, row->name, task->flops / least_bytes(task),
                         task->flops / row->seconds / 1e9};
        if (!is_plausible(winner.intensity) || !is_plausible(winner.gigaflops))
            continue;
        const char *host = record_text(row->best, "result", "host");
        Machine *machine =
            find_machine(arena, &machines, host ? host : "an unnamed machine", &task->target);
        PUSH(arena, machine->winners, winner);
    }
    return machines;
}

static void widen(Frame *frame, double intensity, double gigaflops)
{
    *frame = (Frame){fmin(frame->left, intensity / 2), fmax(frame->right, intensity * 2),
                     fmin(frame->bottom, gigaflops / 2), fmax(frame->top, gigaflops * 2)};
}

static Frame frame_for(const Machine *machine, const Ceilings *ceilings)
{
    Frame frame = {INFINITY, 0, INFINITY, 0};
    for (int i = 0; i < machine->winners.count; i++)
        widen(&frame, machine->winners.items[i].intensity, machine->winners.items[i].gigaflops);
    double peak = ceilings->peak > 0 ? ceilings->peak : frame.top * 1e9;
    for (int i = 0; i < ceilings->bandwidths.count; i++) {
        double ridge = peak / ceilings->bandwidths.items[i].speed;
        widen(&frame, ridge / 4, peak / 4e9);
        widen(&frame, ridge * 4, peak / 1e9);
    }
    if (ceilings->peak > 0)
        widen(&frame, frame.right / 2, peak / 1e9);
    return frame;
}

/* Adds the settings for each roof, and returns what the plot command needs for them. */
static const char *describe_roofs(Text *script, const Ceilings *ceilings, const Frame *frame)
{
    static const char *const colours[] = {"#2e9d8f", "#d9a300", "#7a5aa8"};
    Text lines = {.arena = script->arena};
    double peak = ceilings->peak > 0 ? ceilings->peak / 1e9 : 2 * frame->top;
    double first_ridge = ceilings->bandwidths.count > 0 ? INFINITY : frame->left;
    text_add(script, "set key bottom right Left reverse samplen 2 spacing 1.15\n");
    for (int i = 0; i < ceilings->bandwidths.count; i++) {
        const Bandwidth *roof = &ceilings->bandwidths.items[i];
        double speed = roof->speed / 1e9;
        first_ridge = fmin(first_ridge, peak / speed);
        text_add(script, "$roof%d << END\n%g %g\n%g %g\nEND\n", i, frame->left, frame->left * speed,
                 peak / speed, peak);
        text_add(&lines, "$roof%d with lines linewidth 1.6 linecolor '%s' title '%s, %.0f GB/s', ",
                 i, colours[i % COUNT(colours)], roof->name, speed);
    }
    if (ceilings->peak > 0) {
        text_add(script, "$peak << END\n%g %g\n%g %g\nEND\n", first_ridge, peak, frame->right,
                 peak);
        text_add(
            &lines,
            "$peak with lines linewidth 2 linecolor '#23272d' title 'f32 peak, %.0f GFLOP/s', ",
            peak);
    }
    return text_string(&lines);
}

/* In pixels from the frame's corner. */
typedef struct {
    double x, y;
} Spot;

static bool is_free(Spot spot, const Spot *taken, int count)
{
    for (int i = 0; i < count; i++) {
        if (fabs(spot.x - taken[i].x) < LABEL_WIDTH && fabs(spot.y - taken[i].y) < LABEL_HEIGHT)
            return false;
    }
    return true;
}

/* The nearest place around a point that no point or label has; below it, if all are taken. */
static Spot place_label(Spot point, const Spot *taken, int count)
{
    static const Spot sides[] = {{0, -12}, {0, 12}, {15, 0}, {-15, 0}};
    for (int distance = 1; distance <= 4; distance++) {
        for (int side = 0; side < COUNT(sides); side++) {
            Spot spot = {point.x + (distance * sides[side].x),
                         point.y + (distance * sides[side].y)};
            if (is_free(spot, taken, count))
                return spot;
        }
    }
    return (Spot){point.x + sides[0].x, point.y + sides[0].y};
}

/* The block $winners: each one's point, where its number goes, and the number. */
static void add_winners(Text *script, const Machine *machine, const Frame *frame)
{
    int count = machine->winners.count;
    Spot scale = {(WIDTH - AXIS_WIDTH) / log(frame->right / frame->left),
                  (HEIGHT - AXIS_HEIGHT) / log(frame->top / frame->bottom)};
    Spot *taken = NEW_ARRAY(script->arena, Spot, 2 * count);
    for (int i = 0; i < count; i++)
        taken[i] = (Spot){scale.x * log(machine->winners.items[i].intensity),
                          scale.y * log(machine->winners.items[i].gigaflops)};
    text_add(script, "$winners << END\n");
    for (int i = 0; i < count; i++) {
        const Winner *winner = &machine->winners.items[i];
        Spot label = count <= MOST_NUMBERED ? place_label(taken[i], taken, count + i) : taken[i];
        taken[count + i] = label;
        text_add(script, "%g %g %g %g %d\n", winner->intensity, winner->gigaflops,
                 exp(label.x / scale.x), exp(label.y / scale.y), winner->number);
    }
    text_add(script, "END\n");
}

static void add_key(Text *html, const Machine *machine, const Ceilings *ceilings)
{
    text_add(html, "<div class=\"scroll key\"><table><tr><th class=\"number\">#</th><th>task</th>"
                   "<th class=\"number\">FLOP/byte</th><th class=\"number\">GFLOP/s</th>"
                   "<th class=\"number\">of peak</th></tr>\n");
    for (int i = 0; i < machine->winners.count; i++) {
        const Winner *winner = &machine->winners.items[i];
        const char *share =
            ceilings->peak > 0
                ? arena_format(html->arena, "%.0f%%", 100e9 * winner->gigaflops / ceilings->peak)
                : "-";
        text_add(html,
                 "<tr><td class=\"number\">%d</td><td>%s</td><td class=\"number\">%.2f</td>"
                 "<td class=\"number\">%.2f</td><td class=\"number\">%s</td></tr>\n",
                 winner->number, escaped(html->arena, winner->name), winner->intensity,
                 winner->gigaflops, share);
    }
    text_add(html, "</table></div>\n");
}

static Error add_roofline(Text *html, const Machine *machine)
{
    static const char numbers[] = "$winners using 1:2:(($3-$1)*0.7):(($4-$2)*0.7) with vectors "
                                  "nohead linecolor '#c4c8ce' notitle, "
                                  "$winners using 3:4:5 with labels font ',11' notitle, ";
    Arena *arena = html->arena;
    Ceilings ceilings = {0};
    Error missing = measure_ceilings(arena, machine->host, machine->target, &ceilings);
    Figure figure = {machine->title, "", WIDTH, HEIGHT, {.arena = arena}};
    figure.caption =
        missing.failed
            ? arena_format(arena, "No ceilings are drawn: %s.", missing.message)
            : "The ceilings were measured as this page was made; the peak is one core's, times the "
              "threads. Intensity counts each tensor's bytes once. Integer and bf16 dot products, "
              "Winograd's algorithm and dropped products with zero can pass the f32 peak.";
    Frame frame = frame_for(machine, &ceilings);
    const char *roofs = describe_roofs(&figure.script, &ceilings, &frame);
    add_winners(&figure.script, machine, &frame);
    text_add(&figure.script,
             "set logscale xy 2\nset format '%%.5g'\nset xlabel 'FLOP/byte'\n"
             "set ylabel 'GFLOP/s'\nplot [%g:%g][%g:%g] %s%s$winners " STYLE_BEST
             " pointsize 0.7 notitle\n",
             frame.left, frame.right, frame.bottom, frame.top, roofs,
             machine->winners.count <= MOST_NUMBERED ? numbers : "");
    text_add(html, "<div class=\"figures\">\n");
    TRY(add_figure(html, &figure));
    add_key(html, machine, &ceilings);
    text_add(html, "</div>\n");
    return success();
}

Error add_rooflines(Text *html, const Progress *progress)
{
    Machines machines = place_winners(html->arena, progress);
    int drawn = 0;
    for (int i = 0; i < machines.count && i < MOST_MACHINES; i++) {
        TRY(add_roofline(html, &machines.items[i]));
        drawn += machines.items[i].winners.count;
    }
    int left = progress->tasks.count - drawn;
    if (left > 0 || drawn == 0)
        add_note(html,
                 "Not on a roofline: %d task%s. It takes a kernel that does arithmetic, and that "
                 "kiln measured%s.",
                 left, plural(left),
                 machines.count > MOST_MACHINES ? " on one of the machines above" : "");
    return success();
}
