#include "schedule/template.h"

#include "base/text.h"
#include "schedule/step.h"

#include <inttypes.h>

enum { DEEPEST_IF = 16 };

/* Put before a word that has a knob's name but does not mean the knob. No word can hold it. */
#define AS_WRITTEN '#'

/* An `if` whose indented lines are still being read. */
typedef struct {
    size_t indent;
    const Clause *clauses;
    bool for_target;
} Block;

typedef struct {
    Arena *arena;
    const Task *task;
    Template *template;
    Block blocks[DEEPEST_IF + 1];
    int depth;
    int opened; /* the line of an `if` that has nothing under it yet, or 0 */
} Parser;

Strings split_lines(Arena *arena, const char *text)
{
    Strings lines = {0};
    while (*text) {
        size_t length = strcspn(text, "\n");
        PUSH(arena, lines, arena_string(arena, text, length));
        text += length + (text[length] == '\n');
    }
    return lines;
}

/* A word is factors joined by `*`, each NAME or NAME[POSITION]. */
static bool word_uses_knob(const char *word, const Knob *knob)
{
    size_t length = strlen(knob->name);
    for (; word; word = strchr(word, '*') ? strchr(word, '*') + 1 : NULL) {
        if (strncmp(word, knob->name, length) == 0 && strcspn(word, "[*") == length)
            return true;
    }
    return false;
}

/* What a step acts on is taken as written, whatever the knobs are called. */
static bool is_subject(const TemplateLine *line, int position)
{
    const char *verb = line->words.items[0];
    bool names_pragma = same_text(verb, "pragma") && position == line->words.count - 2 &&
                        step_has_keyword(verb, line->words.items[position]);
    return names_pragma || (step_word_kinds(verb, position) & WORD_SUBJECT);
}

bool line_uses_knob(const TemplateLine *line, const Knob *knob)
{
    for (int i = 1; i < line->words.count && !same_text(line->words.items[i], "->"); i++) {
        if (word_uses_knob(line->words.items[i], knob) && !is_subject(line, i))
            return true;
    }
    for (const Clause *clause = line->clauses; clause; clause = clause->next) {
        if (word_uses_knob(clause->left, knob))
            return true;
    }
    return false;
}

static const char *join_words(Arena *arena, const Strings *words)
{
    size_t length = 0;
    for (int i = 0; i < words->count; i++)
        length += strlen(words->items[i]) + 1;
    char *line = arena_alloc(arena, length + 1);
    char *end = line;
    for (int i = 0; i < words->count; i++)
        end = stpcpy(stpcpy(end, i ? " " : ""), words->items[i] + (*words->items[i] == AS_WRITTEN));
    return line;
}

static const Knob *find_knob(const Template *template, const char *name, size_t length)
{
    for (int i = 0; i < template->knobs.count; i++) {
        const Knob *knob = &template->knobs.items[i];
        if (knob->name[0] == name[0] && strncmp(knob->name, name, length) == 0 &&
            !knob->name[length])
            return knob;
    }
    return NULL;
}

static bool is_number_or_keyword(const char *verb, WordKinds kinds, const char *word)
{
    int64_t number = 0;
    return ((kinds & WORD_NUMBER) && parse_integer(word, &number)) ||
           ((kinds & WORD_KEYWORD) && step_has_keyword(verb, word));
}

/* Whether a stage or loop may be called so. Those that steps name by themselves have a dot. */
static bool is_name(const Parser *parser, WordKinds kinds, const char *word)
{
    if (!(kinds & (WORD_STAGE | WORD_LOOP)))
        return false;
    const Workload *workload = parser->task->workload;
    bool found =
        strpbrk(word, "@.") || ((kinds & WORD_STAGE) && workload_tensor(workload, word) >= 0);
    for (int i = 0; !found && (kinds & WORD_LOOP) && i < workload->tensors.count; i++) {
        const Tensor *tensor = &workload->tensors.items[i];
        for (int j = 0; j < tensor->rank + tensor->reduce_rank; j++)
            found |= tensor->axes[j].name && same_text(tensor->axes[j].name, word);
    }
    for (int i = 0; !found && i < parser->template->lines.count; i++) {
        const Strings *words = &parser->template->lines.items[i].words;
        bool made = false;
        for (int j = 0; j < words->count; j++) {
            found |= made && same_text(words->items[j], word);
            made |= same_text(words->items[j], "->");
        }
    }
    return found;
}

/* A word with a knob's name means itself where it fits and none of the knob's values would. */
static bool means_itself(const Parser *parser, const TemplateLine *line, int position)
{
    const char *word = line->words.items[position];
    const Knob *knob = find_knob(parser->template, word, strlen(word));
    if (!knob || is_subject(line, position))
        return false;
    const char *verb = line->words.items[0];
    WordKinds kinds = step_word_kinds(verb, position);
    bool keyword = is_number_or_keyword(verb, kinds, word);
    for (int64_t i = 0;
         i < (knob->kind == KNOB_CHOICE || knob->kind == KNOB_ORDER ? knob->count : 1); i++) {
        const char *value = knob_value(parser->arena, knob, i).items[0];
        if (is_number_or_keyword(verb, kinds, value) || (!keyword && is_name(parser, kinds, value)))
            return false;
    }
    return keyword || is_name(parser, kinds, word);
}

static void mark_namesakes(const Parser *parser)
{
    for (int i = 0; i < parser->template->lines.count; i++) {
        const TemplateLine *line = &parser->template->lines.items[i];
        for (int j = 0; j < line->words.count && !same_text(line->words.items[j], "->"); j++) {
            if (means_itself(parser, line, j))
                line->words.items[j] =
                    arena_format(parser->arena, "%c%s", AS_WRITTEN, line->words.items[j]);
        }
    }
}

static const Loop *find_any_loop(const Stage *stage, const char *name)
{
    for (int i = 0; i < stage->axis_count; i++) {
        if (same_text(stage->axes[i].loop->name, name))
            return stage->axes[i].loop;
    }
    for (int i = 0; i < stage->loops.count; i++) {
        if (same_text(stage->loops.items[i]->name, name))
            return stage->loops.items[i];
    }
    return NULL;
}

static bool find_in_stages(const Schedule *schedule, const char *name, int64_t *extent)
{
    for (int i = 0; i < schedule->stages.count; i++) {
        Stage *stage = schedule->stages.items[i];
        size_t length = strlen(stage->name);
        const Loop *loop = strncmp(name, stage->name, length) == 0 && name[length] == '.'
                               ? find_any_loop(stage, name + length + 1)
                               : NULL;
        if (loop && !stage_size_loops(stage, NULL).failed) {
            *extent = loop->extent;
            return true;
        }
    }
    return false;
}

/* The space must not depend on the point, so only steps without knobs can have made the loop. */
static Error find_extent(const char *name, int64_t *extent, void *context)
{
    const Parser *parser = context;
    const Template *template = parser->template;
    Schedule *schedule = schedule_new(parser->arena, parser->task);
    for (int i = 0; !find_in_stages(schedule, name, extent); i++) {
        if (i == template->lines.count)
            return failure("unknown loop %s: name an axis as STAGE.AXIS, or a loop that steps "
                           "without knobs made",
                           name);
        if (i == 0)
            mark_namesakes(parser);
        bool fixed = true;
        for (int j = 0; j < template->knobs.count; j++)
            fixed = fixed && !line_uses_knob(&template->lines.items[i], &template->knobs.items[j]);
        if (fixed) /* a step that fails is reported when the template is replayed */
            (void)schedule_apply(schedule,
                                 join_words(parser->arena, &template->lines.items[i].words));
    }
    return success();
}

static Error add_knob(Parser *parser, const char *text, const Block *block)
{
    if (block->clauses)
        return failure("a knob cannot depend on another: the space would have no fixed size");
    Knob knob;
    TRY(knob_parse(parser->arena, text, find_extent, parser, &knob));
    if (find_knob(parser->template, knob.name, strlen(knob.name)))
        return failure("there is already a knob %s", knob.name);
    PUSH(parser->arena, parser->template->knobs, knob);
    return success();
}

static bool has_key(const Target *target, const char *key)
{
    return is_among(key, &target->keys) || target_has(target, key) || same_text(target->arch, key);
}

static Error add_condition(const Parser *parser, const char *text, Block *block)
{
    Strings words = split_words(parser->arena, text);
    for (int i = 0;; i += 4) {
        if (i + 3 > words.count || (i + 3 < words.count && !same_text(words.items[i + 3], "and")) ||
            (!same_text(words.items[i + 1], "==") && !same_text(words.items[i + 1], "!=")))
            return failure("expected `if KNOB == WORD:` or `if target == KEY:`, with != or `and`");
        Clause clause = {words.items[i], words.items[i + 2], words.items[i + 1][0] == '=',
                         block->clauses};
        if (same_text(clause.left, "target"))
            block->for_target &= has_key(&parser->task->target, clause.right) == clause.equal;
        else if (!block->for_target ||
                 find_knob(parser->template, clause.left, strcspn(clause.left, "[")))
            block->clauses = arena_copy(parser->arena, &clause, sizeof clause);
        else
            return failure("unknown knob %s", clause.left);
        if (i + 3 == words.count)
            return success();
    }
}

static bool starts_with_word(const char *text, const char *word)
{
    size_t length = strlen(word);
    return strncmp(text, word, length) == 0 && (text[length] == ' ' || text[length] == '\t');
}

static Error parse_line(Parser *parser, const char *line, int number)
{
    size_t indent = strspn(line, " \t");
    const char *text = arena_string(parser->arena, line + indent, strcspn(line + indent, "#\r\n"));
    if (!*text)
        return success();
    if (parser->opened && indent <= parser->blocks[parser->depth].indent)
        return failure("expected an indented line, under the `if` of line %d", parser->opened);
    parser->opened = 0;
    while (parser->depth > 0 && indent <= parser->blocks[parser->depth].indent)
        parser->depth--;
    Block block = parser->blocks[parser->depth];
    if (strcspn(text, ": \t") == 4 && strncmp(text, "else", 4) == 0)
        return failure("there is no `else`: write a second `if`, with !=");
    while (starts_with_word(text, "if")) {
        size_t length = strcspn(text, ":");
        TRY(add_condition(
            parser, text[length] ? arena_string(parser->arena, text + 2, length - 2) : "", &block));
        text += length + 1 + strspn(text + length + 1, " \t");
    }
    if (!*text) {
        if (parser->depth == DEEPEST_IF)
            return failure("at most %d `if`s can nest", DEEPEST_IF);
        block.indent = indent;
        parser->opened = number;
        parser->blocks[++parser->depth] = block;
    } else if (block.for_target && starts_with_word(text, "knob")) {
        return add_knob(parser, text + 4, &block);
    } else if (block.for_target) {
        PUSH(parser->arena, parser->template->lines,
             (TemplateLine){number, split_words(parser->arena, text), block.clauses});
    }
    return success();
}

Error template_parse_part(Arena *arena, const Task *task, const char *label, const Strings *source,
                          int skipped, Template **template)
{
    *template = NEW(arena, Template);
    **template = (Template){.label = label, .source = *source};
    Parser parser = {arena, task, *template, .blocks[0].for_target = true};
    for (int i = 0; i < source->count; i++) {
        Error error = parse_line(&parser, source->items[i], skipped + i + 1);
        if (error.failed)
            return failure("%s:%d: %s\n    %s", label, skipped + i + 1, error.message,
                           source->items[i]);
    }
    mark_namesakes(&parser);
    return parser.opened ? failure("%s:%d: nothing is under this `if`", label, parser.opened)
                         : success();
}

Error template_add_line(Arena *arena, const Task *task, Template *template, const char *line)
{
    PUSH(arena, template->source, line);
    Parser parser = {arena, task, template, .blocks[0].for_target = true};
    Error error = parse_line(&parser, line, template->source.count);
    return error.failed ? failure("%s: %s\n    %s", template->label, error.message, line) : error;
}

Error template_parse(Arena *arena, const Task *task, const char *label, const Strings *source,
                     Template **template)
{
    return template_parse_part(arena, task, label, source, 0, template);
}

typedef struct {
    Arena *arena;
    const Template *template;
    const int64_t *point;
} Filling;

/* The words that the first `length` characters of `word` stand for. */
static Error fill_name(const Filling *filling, const char *word, size_t length, Strings *words)
{
    size_t name = strcspn(word, "[*");
    const Knob *knob = find_knob(filling->template, word, name);
    if (!knob) {
        PUSH(filling->arena, *words,
             word[length] ? arena_string(filling->arena, word, length) : word);
        return success();
    }
    Strings value =
        knob_value(filling->arena, knob, filling->point[knob - filling->template->knobs.items]);
    int64_t position = 0;
    if (name < length &&
        (word[length - 1] != ']' ||
         !parse_integer(arena_string(filling->arena, word + name + 1, length - name - 2),
                        &position) ||
         position < 0 || position >= value.count))
        return failure("the value of %s has the parts [0] to [%d]", knob->name, value.count - 1);
    for (int i = 0; i < value.count; i++) {
        if (name == length || i == position)
            PUSH(filling->arena, *words, value.items[i]);
    }
    return success();
}

static Error fill_word(const Filling *filling, const char *word, Strings *words)
{
    if (!strchr(word, '*'))
        return fill_name(filling, word, strlen(word), words);
    Strings factors = {0};
    for (const char *at = word; at; at = strchr(at, '*') ? strchr(at, '*') + 1 : NULL)
        TRY(fill_name(filling, at, strcspn(at, "*"), &factors));
    int64_t product = 1;
    for (int i = 0; i < factors.count; i++) {
        int64_t factor = 0;
        if (!parse_integer(factors.items[i], &factor) ||
            __builtin_mul_overflow(product, factor, &product))
            return failure("%s is not a product of numbers and knobs", word);
    }
    PUSH(filling->arena, *words, arena_format(filling->arena, "%" PRId64, product));
    return success();
}

/* `outer` or `even` may be a keyword and a knob of numbers too. It is the keyword if the step has
 * all its numbers without it. `rest` are the words that follow, with their knobs filled in. */
static bool is_mode(const TemplateLine *line, const Strings *rest, int names)
{
    const char *verb = line->words.items[0];
    const char *word = line->words.items[3];
    int64_t level = 0;
    if (same_text(verb, "follow_fused_split"))
        return same_text(word, "outer") && rest->count > 0 && parse_integer(rest->items[0], &level);
    return same_text(verb, "split") && (same_text(word, "outer") || same_text(word, "even")) &&
           names > 1 && rest->count == 2 * names;
}

static Error fill_line(const Filling *filling, const TemplateLine *line, Strings *steps)
{
    for (const Clause *clause = line->clauses; clause; clause = clause->next) {
        Strings left = {0};
        TRY(fill_word(filling, clause->left, &left));
        if (same_text(join_words(filling->arena, &left), clause->right) != clause->equal)
            return success();
    }
    Strings words = {0};
    int arrow = line->words.count;
    int after_mode = 0;
    for (int i = 0; i < line->words.count; i++) {
        const char *word = line->words.items[i];
        arrow = i < arrow && same_text(word, "->") ? i : arrow;
        if (i >= arrow || is_subject(line, i))
            PUSH(filling->arena, words, word);
        else
            TRY(fill_word(filling, word, &words));
        after_mode = i == 3 && arrow > 3 ? words.count : after_mode;
    }
    int names = line->words.count - arrow - 1;
    int64_t number = 0;
    Strings rest = {.items = words.items + after_mode, .count = words.count - after_mode};
    if (after_mode > 0 && is_mode(line, &rest, names) && parse_integer(words.items[3], &number)) {
        words.items[3] = line->words.items[3];
        words.count = 4 + rest.count;
        memmove((void *)&words.items[4], (const void *)rest.items,
                (size_t)rest.count * sizeof *rest.items);
    }
    /* Given a factor for every new loop, a split needs all but the outermost. */
    if (arrow == 4 && names > 1 && words.count == 4 + (2 * names) &&
        same_text(words.items[0], "split") && parse_integer(words.items[3], &number)) {
        words.count--;
        for (int i = 3; i < words.count; i++)
            words.items[i] = words.items[i + 1];
    }
    PUSH(filling->arena, *steps, join_words(filling->arena, &words));
    return success();
}

Error template_steps(Arena *arena, const Template *template, const int64_t *point, Strings *steps)
{
    *steps = (Strings){0};
    for (int i = 0; i < template->lines.count; i++) {
        Error error =
            fill_line(&(Filling){arena, template, point}, &template->lines.items[i], steps);
        if (error.failed)
            return failure("%s:%d: %s", template->label, template->lines.items[i].number,
                           error.message);
    }
    return success();
}

Error template_locate(Arena *arena, const Template *template, const int64_t *point, Error refusal)
{
    Strings steps = {0};
    for (int i = 0; i < template->lines.count; i++) {
        const TemplateLine *line = &template->lines.items[i];
        if (fill_line(&(Filling){arena, template, point}, line, &steps).failed)
            break;
        const char *start = arena_format(arena, "step %d `", steps.count);
        if (strncmp(refusal.message, start, strlen(start)) == 0)
            return failure("%s:%d: %s", template->label, line->number, refusal.message);
    }
    return refusal;
}

int64_t template_count(const Template *template)
{
    int64_t count = 1;
    for (int i = 0; i < template->knobs.count; i++) {
        if (__builtin_mul_overflow(count, template->knobs.items[i].count, &count))
            return -1;
    }
    return count;
}

Point template_point(Arena *arena, const Template *template, int64_t index)
{
    Point point = NEW_ARRAY(arena, int64_t, template->knobs.count);
    for (int i = 0; i < template->knobs.count; i++) {
        point[i] = index % template->knobs.items[i].count;
        index /= template->knobs.items[i].count;
    }
    return point;
}
