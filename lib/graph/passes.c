#include "graph/passes.h"

#define NAMED(pass) #pass, pass

static const struct {
    const char *name;
    void (*run)(Graph *graph);
} passes[] = {
    {"import", NULL},           {NAMED(fold_scalars)},   {NAMED(inline_views)},
    {NAMED(multiply_integers)}, {NAMED(fold_scales)},    {NAMED(hoist_factors)},
    {NAMED(tie_tables)},        {NAMED(choose_layouts)}, {NAMED(straighten_reductions)},
    {NAMED(place_parts)},       {NAMED(cut_into_tasks)},
};

Error graph_run_passes(Graph *graph, const Strings *shown, Text *text)
{
    Strings names = {0};
    Text list = {.arena = graph->arena};
    for (int i = 0; i < COUNT(passes); i++) {
        PUSH(graph->arena, names, passes[i].name);
        text_add(&list, " %s", passes[i].name);
    }
    for (int i = 0; i < shown->count; i++) {
        if (!is_among(shown->items[i], &names))
            return failure("there is no pass '%s'; there are:%s", shown->items[i], list.data);
    }
    for (int i = 0; i < COUNT(passes); i++) {
        if (passes[i].run)
            passes[i].run(graph);
        graph_prune(graph);
        if (is_among(passes[i].name, shown))
            text_add(text, "# after %s\n%s", passes[i].name, graph_text(graph));
    }
    return success();
}
