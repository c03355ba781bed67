#include "onnx/file.h"

#include "base/file.h"
#include "workload/reference/element.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

/* protobuf-c recurses as deep as a file nests, and allocates at each level. */
enum { DEEPEST_STACK = 256 * 1024 };

typedef struct {
    Arena *arena;
    uintptr_t top;
} Unpacking;

static void *take_memory(void *context, size_t bytes)
{
    Unpacking *unpacking = context;
    bool too_deep = unpacking->top - (uintptr_t)__builtin_frame_address(0) > DEEPEST_STACK;
    return too_deep ? NULL : arena_alloc(unpacking->arena, bytes);
}

static void keep_memory(void *context, void *block)
{
    (void)context;
    (void)block;
}

Error onnx_read(Arena *arena, const char *path, OnnxFile *file)
{
    SCOPED_ARENA(scratch);
    char *bytes = NULL;
    size_t length = 0;
    TRY(file_read(&scratch, path, INT32_MAX, &bytes, &length));
    const char *kind = foreign_file_kind(bytes, length);
    if (kind)
        return failure("%s is %s, not an ONNX model", path, kind);
    Unpacking unpacking = {arena, (uintptr_t)__builtin_frame_address(0)};
    ProtobufCAllocator allocator = {take_memory, keep_memory, &unpacking};
    *file = (OnnxFile){path, onnx__model_proto__unpack(&allocator, length, (const uint8_t *)bytes)};
    if (!file->model)
        return failure("%s is not an ONNX model, or is cut short or damaged", path);
    if (!file->model->graph || file->model->n_opset_import == 0)
        return failure("%s is not a whole ONNX model: it has no %s", path,
                       file->model->graph ? "opset" : "graph");
    return success();
}

const char *onnx_label(Arena *arena, const char *name)
{
    char *label = arena_format(arena, "%.120s", name ? name : "");
    for (char *letter = label; *letter; letter++)
        *letter = iscntrl((unsigned char)*letter) ? '?' : *letter;
    return label;
}

Error onnx_type(int64_t code, Node *node)
{
    enum { BOOL = ONNX__TENSOR_PROTO__DATA_TYPE__BOOL };
    static const char *const names[] = {NULL,  "f32",    "u8",        "i8",         "u16", "i16",
                                        "i32", "i64",    "string",    "u8",         "f16", "f64",
                                        "u32", "uint64", "complex64", "complex128", "bf16"};
    const char *name = code > 0 && code < COUNT(names) ? names[code] : NULL;
    node->is_bool = code == BOOL;
    if (name && type_from_name(name, &node->type))
        return success();
    return name ? failure("kiln does not support the type %s", name)
                : failure("kiln does not support the type that ONNX numbers %" PRId64, code);
}

static bool lies_in(const char *real, const char *folder)
{
    size_t length = folder ? strlen(folder) : 0;
    return folder && strncmp(real, folder, length) == 0 && (real[length] == '/' || length == 1);
}

/* A model that is a link, as in a hub's cache, has its data beside either end. */
static Error find_beside(Arena *arena, const char *model, const char *location, const char **path)
{
    const char *folder = dirname(arena_text(arena, model));
    const char *label = onnx_label(arena, location);
    *path = realpath(arena_format(arena, "%s/%s", folder, location), arena_alloc(arena, PATH_MAX));
    int cause = errno;
    char *target = realpath(model, arena_alloc(arena, PATH_MAX));
    bool climbs = *location == '/' || strstr(arena_format(arena, "/%s/", location), "/../");
    if (!climbs && !*path)
        return failure("cannot read its external data %s/%s: %s", folder, label, strerror(cause));
    if (climbs || !(lies_in(*path, realpath(folder, arena_alloc(arena, PATH_MAX))) ||
                    lies_in(*path, target ? dirname(target) : NULL)))
        return failure("its external data %s lie outside the model's folder", label);
    return success();
}

static Error find_external(Arena *arena, const OnnxFile *file, const Onnx__TensorProto *tensor,
                           int64_t bytes, Node *model)
{
    const char *location = "";
    int64_t length = bytes;
    for (size_t i = 0; i < tensor->n_external_data; i++) {
        const Onnx__StringStringEntryProto *entry = tensor->external_data[i];
        if (!entry->key || !entry->value)
            continue;
        char *end = NULL;
        int64_t number = strtoll(entry->value, &end, 10);
        location = same_text(entry->key, "location") ? entry->value : location;
        if (same_text(entry->key, "offset"))
            model->file_offset = *end ? -1 : number;
        if (same_text(entry->key, "length"))
            length = *end ? -1 : number;
    }
    TRY(find_beside(arena, file->path, location, &model->file));
    struct stat status;
    if (stat(model->file, &status) != 0 || !S_ISREG(status.st_mode))
        return failure("its external data %s are no file", onnx_label(arena, location));
    if (length != bytes || model->file_offset < 0)
        return failure("the offset or the length of its external data is wrong");
    if (model->file_offset > status.st_size - bytes)
        return failure("its external data %s are cut short", onnx_label(arena, location));
    return success();
}

/* Narrow types, f16 too, are kept as the bits of an int32. */
static const void *typed_elements(Arena *arena, const Onnx__TensorProto *tensor, Type type,
                                  size_t count)
{
    if (type == TYPE_F32 || type == TYPE_F64 || type == TYPE_I64) {
        size_t found = type == TYPE_F32   ? tensor->n_float_data
                       : type == TYPE_F64 ? tensor->n_double_data
                                          : tensor->n_int64_data;
        const void *elements = type == TYPE_F32   ? (const void *)tensor->float_data
                               : type == TYPE_F64 ? (const void *)tensor->double_data
                                                  : (const void *)tensor->int64_data;
        return found == count ? elements : NULL;
    }
    if (count != (type == TYPE_U32 ? tensor->n_uint64_data : tensor->n_int32_data))
        return NULL;
    void *elements = arena_alloc(arena, count * (size_t)type_info[type].bytes);
    for (size_t i = 0; i < count; i++)
        store_whole(type, elements, (int64_t)i,
                    type == TYPE_U32 ? (int64_t)tensor->uint64_data[i] : tensor->int32_data[i]);
    return elements;
}

/* Its elements in bytes. They lie two to a byte, the first in the low half. */
static Node *unpacked_nibbles(Graph *graph, Node *packed, Shape shape, bool is_signed)
{
    Node model = *packed;
    model.type = is_signed ? TYPE_I8 : TYPE_U8;
    model.shape = shape;
    Formula place = formula_integer(graph, 0);
    for (int i = 0; i < shape.rank; i++)
        place =
            FORMULA(graph, "a * b + c", place, shape.at[i], formula_axis(graph, i, shape.at[i]));
    Formula byte = formula_read(graph, packed, (Shape){1, {FORMULA(graph, "a / 2", place)}});
    Formula body =
        FORMULA(graph, is_signed ? "i8((i32(a >> b % 2 * 4 & 15) ^ 8) - 8)" : "a >> b % 2 * 4 & 15",
                byte, place);
    Node *node = graph_define(graph, model, (Definition){.body = body});
    node->nibbles = packed;
    return node;
}

Error onnx_tensor(Graph *graph, const OnnxFile *file, const Onnx__TensorProto *tensor,
                  const char *label, Node **node)
{
    enum { UINT4 = 21, INT4 = 22 };
    Node model = {.kind = "constant", .label = label, .type = TYPE_U8};
    bool has_nibbles = tensor->data_type == UINT4 || tensor->data_type == INT4;
    if (!has_nibbles)
        TRY(onnx_type(tensor->data_type, &model));
    if (tensor->n_dims > MAX_RANK)
        return failure("it has more than %d dimensions", MAX_RANK);
    double most = 1;
    for (size_t i = 0; i < tensor->n_dims; i++) {
        most *= fmax((double)tensor->dims[i], 1);
        if (tensor->dims[i] < 0 || most >= (double)ELEMENT_LIMIT)
            return failure("its shape is out of range");
        model.shape.at[model.shape.rank++] = formula_integer(graph, tensor->dims[i]);
    }
    const Shape shape = model.shape;
    if (has_nibbles)
        model.shape = (Shape){1, {FORMULA(graph, "(a + 1) / 2", shape_elements(graph, shape))}};
    size_t bytes = (size_t)node_bytes(graph, &model, NULL);
    if (bytes == 0)
        model.elements = "";
    else if (tensor->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        TRY(find_external(graph->arena, file, tensor, (int64_t)bytes, &model));
    else if (tensor->raw_data.len > 0)
        model.elements = tensor->raw_data.len == bytes ? tensor->raw_data.data : NULL;
    else
        model.elements = typed_elements(graph->arena, tensor, model.type,
                                        bytes / (size_t)type_info[model.type].bytes);
    if (!model.elements && !model.file)
        return failure("its data do not fill its shape %s", extents_text(graph, shape));
    *node = graph_constant(graph, model);
    if (has_nibbles)
        *node = unpacked_nibbles(graph, *node, shape, tensor->data_type == INT4);
    return success();
}
