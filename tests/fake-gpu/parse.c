#include "ptx.h"

#include "base/integer.h"
#include "base/text.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>

typedef struct {
    PtxModule *module;
    const char *at, *token;
    Entry *entry;
    json_t *registers, *addresses; /* by name; a label's address is its instruction's number */
} Parser;

static bool is_word_character(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("_.$%", character));
}

/* Returns the token that was current. */
static const char *advance(Parser *parser)
{
    const char *passed = parser->token;
    for (;;) {
        parser->at += strspn(parser->at, " \t\n");
        if (strncmp(parser->at, "//", 2) != 0)
            break;
        parser->at += strcspn(parser->at, "\n");
    }
    size_t length = *parser->at ? 1 : 0;
    while (is_word_character(*parser->at) && is_word_character(parser->at[length]))
        length++;
    parser->token = arena_string(&parser->module->arena, parser->at, length);
    parser->at += length;
    return passed;
}

static bool accept(Parser *parser, const char *token)
{
    bool found = same_text(parser->token, token);
    if (found)
        advance(parser);
    return found;
}

static void skip_past(Parser *parser, const char *token)
{
    while (*parser->token && !accept(parser, token))
        advance(parser);
}

/* 0f and 0d begin the bits of a float. */
static uint64_t read_number(Parser *parser)
{
    bool negative = accept(parser, "-");
    const char *text = advance(parser);
    bool is_float = text[0] == '0' && text[1] && strchr("fFdD", text[1]);
    uint64_t number = is_float ? strtoull(text + 2, NULL, 16) : strtoull(text, NULL, 0);
    return negative ? -number : number;
}

static bool read_type(const char *word, PtxType *type)
{
    static const char *const prefixes[] = {
        [BITS] = "b", [UNSIGNED] = "u", [SIGNED] = "s", [FLOAT] = "f", [BRAIN_FLOAT] = "bf"};
    if (strncmp(word, "pred", 4) == 0) {
        *type = (PtxType){BITS, 1};
        return true;
    }
    for (int kind = 0; kind < COUNT(prefixes); kind++) {
        size_t length = strlen(prefixes[kind]);
        if (strncmp(word, prefixes[kind], length) == 0 && isdigit((unsigned char)word[length])) {
            *type = (PtxType){(TypeKind)kind, (int)strtol(word + length, NULL, 10)};
            return true;
        }
    }
    return false;
}

static int register_named(Parser *parser, const char *name)
{
    if (!json_object_get(parser->registers, name))
        json_object_set_new(parser->registers, name, json_integer(parser->entry->registers++));
    return (int)json_integer_value(json_object_get(parser->registers, name));
}

static void define(Parser *parser, const char *name, uint64_t address)
{
    json_object_set_new(parser->addresses, name, json_integer((json_int_t)address));
}

typedef struct {
    const char *name;
    size_t element_bytes, count;
} Variable;

/* `.align 16 .b8 name[64]` */
static Variable read_variable(Parser *parser)
{
    PtxType type = {BITS, 8};
    while (*parser->token == '.' || isdigit((unsigned char)*parser->token))
        read_type(advance(parser) + 1, &type);
    Variable variable = {advance(parser), (size_t)type.bits / 8, 1};
    if (accept(parser, "[") && !accept(parser, "]")) {
        variable.count = read_number(parser);
        advance(parser);
    }
    return variable;
}

static void read_into_space(Parser *parser, uint64_t base, size_t *used)
{
    Variable variable = read_variable(parser);
    *used = (size_t)round_up((int64_t)*used, 16);
    define(parser, variable.name, base + *used);
    *used += variable.element_bytes * variable.count;
}

static void read_table(Parser *parser)
{
    Variable variable = read_variable(parser);
    size_t bytes = variable.element_bytes * variable.count;
    uint64_t address = global_allocate(bytes);
    char *next = memset(global_at(address, bytes), 0, bytes);
    define(parser, variable.name, address);
    for (bool more = accept(parser, "="); more; more = accept(parser, ",")) {
        accept(parser, "{");
        uint64_t element = read_number(parser);
        next = mempcpy(next, &element, variable.element_bytes);
    }
    skip_past(parser, ";");
}

static Operand read_operand(Parser *parser)
{
    Operand operand = {.count = 1};
    if (accept(parser, "{")) {
        for (operand.count = 0; operand.count < MOST_PARTS && !accept(parser, "}");
             accept(parser, ","))
            operand.registers[operand.count++] = register_named(parser, advance(parser));
        return operand;
    }
    bool is_address = accept(parser, "[");
    if (*parser->token == '-' || isdigit((unsigned char)*parser->token))
        operand.constant = read_number(parser);
    else if (*parser->token == '%' || json_object_get(parser->registers, parser->token))
        operand.registers[0] = register_named(parser, advance(parser));
    else
        operand.name = advance(parser);
    if (accept(parser, "+"))
        operand.constant += read_number(parser);
    if (is_address)
        advance(parser);
    return operand;
}

static Error read_statement(Parser *parser)
{
    Instruction instruction = {0};
    if (accept(parser, "@")) {
        instruction.guard_is_negated = accept(parser, "!");
        instruction.guard = register_named(parser, advance(parser));
    }
    instruction.text = advance(parser);
    if (accept(parser, ":")) {
        define(parser, instruction.text, (uint64_t)parser->entry->code.count);
        return success();
    }
    for (const char *dot = instruction.text; (dot = strchr(dot, '.')); dot++) {
        if (read_type(dot + 1, &instruction.source) && instruction.type.bits == 0)
            instruction.type = instruction.source;
    }
    for (; !accept(parser, ";"); accept(parser, ",")) {
        if (instruction.count == MOST_OPERANDS)
            return failure("cannot read the operands of %s", instruction.text);
        instruction.operands[instruction.count++] = read_operand(parser);
    }
    TRY(ptx_decode(&instruction));
    PUSH(&parser->module->arena, parser->entry->code, instruction);
    return success();
}

static Error read_body(Parser *parser)
{
    for (int depth = 1; depth > 0;) {
        if (accept(parser, "{")) {
            depth++;
        } else if (accept(parser, "}")) {
            depth--;
        } else if (accept(parser, ".local")) {
            read_into_space(parser, LOCAL_BASE, &parser->entry->local_bytes);
            skip_past(parser, ";");
        } else if (accept(parser, ".reg")) {
            register_named(parser, read_variable(parser).name);
            skip_past(parser, ";");
        } else if (accept(parser, ".pragma")) {
            skip_past(parser, ";");
        } else {
            TRY(read_statement(parser));
        }
    }
    return success();
}

static Error resolve_names(Parser *parser)
{
    for (int i = 0; i < parser->entry->code.count; i++) {
        Instruction *instruction = &parser->entry->code.items[i];
        for (int at = 0; at < instruction->count; at++) {
            Operand *operand = &instruction->operands[at];
            const json_t *address =
                operand->name ? json_object_get(parser->addresses, operand->name) : NULL;
            if (operand->name && !address)
                return failure("%s is not defined", operand->name);
            operand->constant += (uint64_t)json_integer_value(address);
        }
    }
    return success();
}

static Error read_entry(Parser *parser)
{
    static const char *const specials[] = {"%tid", "%ntid", "%ctaid", "%nctaid"};
    Arena *arena = &parser->module->arena;
    Entry *entry = parser->entry = NEW(arena, Entry);
    *entry = (Entry){.name = advance(parser),
                     .registers = THREAD_INDEX,
                     .most_threads = 1024,
                     .most_shared_bytes = 48 << 10};
    PUSH(arena, parser->module->entries, entry);
    json_object_clear(parser->registers);
    for (int i = 0; i < 3 * COUNT(specials); i++)
        register_named(parser, arena_format(arena, "%s.%c", specials[i / 3], "xyz"[i % 3]));
    while (*parser->token && !accept(parser, "{")) {
        if (accept(parser, ".param")) {
            read_into_space(parser, PARAMETER_BASE, &entry->parameter_bytes);
        } else if (accept(parser, ".maxntid") || accept(parser, ".reqntid")) {
            entry->most_threads = read_number(parser);
            while (accept(parser, ","))
                entry->most_threads *= read_number(parser);
        } else {
            advance(parser);
        }
    }
    TRY(read_body(parser));
    return resolve_names(parser);
}

static Error read_module(Parser *parser)
{
    for (advance(parser); *parser->token;) {
        if (accept(parser, ".entry"))
            TRY(read_entry(parser));
        else if (accept(parser, ".shared"))
            define(parser, read_variable(parser).name, SHARED_BASE);
        else if (accept(parser, ".global") || accept(parser, ".const"))
            read_table(parser);
        else if (same_text(advance(parser), ".func"))
            return failure("calls are not interpreted");
    }
    return success();
}

Error ptx_parse(const char *text, PtxModule *module)
{
    Parser parser = {module, text, .registers = json_object(), .addresses = json_object()};
    Error error = read_module(&parser);
    json_decref(parser.registers);
    json_decref(parser.addresses);
    return error;
}
