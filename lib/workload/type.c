#include "workload/type.h"

#include "base/text.h"

const TypeInfo type_info[TYPE_COUNT] = {
    [TYPE_F64] = {"f64", "double", 8, true, 0, 0},
    [TYPE_F32] = {"f32", "float", 4, true, 0, 0},
    [TYPE_F16] = {"f16", "uint16_t", 2, true, 0, 0},
    [TYPE_BF16] = {"bf16", "uint16_t", 2, true, 0, 0},
    [TYPE_I64] = {"i64", "int64_t", 8, false, INT64_MIN, INT64_MAX},
    [TYPE_I32] = {"i32", "int32_t", 4, false, INT32_MIN, INT32_MAX},
    [TYPE_I16] = {"i16", "int16_t", 2, false, INT16_MIN, INT16_MAX},
    [TYPE_I8] = {"i8", "int8_t", 1, false, INT8_MIN, INT8_MAX},
    [TYPE_U32] = {"u32", "uint32_t", 4, false, 0, UINT32_MAX},
    [TYPE_U16] = {"u16", "uint16_t", 2, false, 0, UINT16_MAX},
    [TYPE_U8] = {"u8", "uint8_t", 1, false, 0, UINT8_MAX},
};

bool type_from_name(const char *name, Type *type)
{
    for (int i = 0; i < TYPE_COUNT; i++) {
        if (same_text(name, type_info[i].name)) {
            *type = (Type)i;
            return true;
        }
    }
    return false;
}

int64_t type_wrap(Type type, int64_t value)
{
    uint64_t lowest = (uint64_t)type_info[type].lowest;
    uint64_t mask = (uint64_t)type_info[type].highest - lowest;
    return (int64_t)((((uint64_t)value - lowest) & mask) + lowest);
}
