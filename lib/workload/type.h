/* Element types. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    TYPE_F64,
    TYPE_F32,
    TYPE_F16,
    TYPE_BF16,
    TYPE_I64,
    TYPE_I32,
    TYPE_I16,
    TYPE_I8,
    TYPE_U32,
    TYPE_U16,
    TYPE_U8,
    TYPE_COUNT
} Type;

typedef struct {
    const char *name;
    const char *c_name; /* in an exported header */
    int bytes;
    bool is_float;
    int64_t lowest, highest; /* of an integer type */
} TypeInfo;

extern const TypeInfo type_info[TYPE_COUNT];

/* Values of these types are read, written and cast, but not computed with. */
static inline bool type_only_stores(Type type)
{
    return type == TYPE_F16 || type == TYPE_BF16;
}

bool type_from_name(const char *name, Type *type);

/* `value` reduced to the range of an integer type, as its arithmetic does. */
int64_t type_wrap(Type type, int64_t value);
