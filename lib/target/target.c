#include "target/target.h"

#include "base/json.h"
#include "base/text.h"
#include "target/architecture.h"
#include "target/cuda.h"
#include "target/host.h"

#include <ctype.h>
#include <inttypes.h>

enum { NARROWEST_VECTOR = 16, FEWEST_REGISTERS = 4, MOST_REGISTERS = 64 };

static const Architecture *const architectures[] = {&x86_architecture, &aarch64_architecture};

bool target_has(const Target *target, const char *feature)
{
    return is_among(feature, &target->features);
}

/* The target's features and all that they imply. */
static FeatureSet architecture_features(const Architecture *architecture, const Target *target)
{
    FeatureSet set = architecture->baseline;
    for (int i = 0; i < architecture->feature_count; i++)
        set |= (FeatureSet)target_has(target, architecture->features[i].name) << i;
    for (FeatureSet before = 0; before != set;) {
        before = set;
        for (int i = 0; i < architecture->feature_count; i++)
            set |= set >> i & 1 ? architecture->features[i].implies : 0;
    }
    return set;
}

CpuBits target_cpu_bits(const Target *target)
{
    CpuBits all = {0};
    for (int a = 0; a < COUNT(architectures); a++) {
        const Architecture *architecture = architectures[a];
        FeatureSet set = same_text(target->arch, architecture->name)
                             ? architecture_features(architecture, target)
                             : 0;
        for (int i = 0; i < architecture->feature_count; i++)
            for (int word = 0; word < CPU_WORDS && set >> i & 1; word++)
                all.words[word] |= architecture->features[i].bits[word];
    }
    return all;
}

static FeatureSet host_features(const Architecture *architecture)
{
    CpuBits reported = architecture->host_bits();
    FeatureSet set = ((FeatureSet)1 << architecture->feature_count) - 1;
    for (int i = 0; i < architecture->feature_count; i++)
        for (int word = 0; word < CPU_WORDS; word++)
            if (architecture->features[i].bits[word] & ~reported.words[word])
                set &= ~(1U << i);
    /* A hypervisor or kernel may hide a feature and leave those that stand on it. */
    for (int round = 0; round < architecture->feature_count; round++)
        for (int i = 0; i < architecture->feature_count; i++)
            if (architecture->features[i].implies & ~set)
                set &= ~(1U << i);
    return set;
}

static Strings feature_names(Arena *arena, const Architecture *architecture, FeatureSet set)
{
    Strings names = {0};
    for (int i = 0; i < architecture->feature_count; i++)
        if (set >> i & 1)
            PUSH(arena, names, architecture->features[i].name);
    return names;
}

static const char *joined(Arena *arena, Strings strings)
{
    Text text = {.arena = arena};
    for (int i = 0; i < strings.count; i++)
        text_add(&text, "%s%s", i ? ", " : "", strings.items[i]);
    return text_string(&text);
}

static Error find_architecture(Arena *arena, const char *name, const Architecture **architecture)
{
    Strings names = {0};
    for (int i = 0; i < COUNT(architectures); i++) {
        *architecture = architectures[i];
        if (same_text(name, architectures[i]->name))
            return success();
        PUSH(arena, names, architectures[i]->name);
    }
    return failure(
        "the target's architecture `%.64s` is not supported: this kiln builds for %s, cuda", name,
        joined(arena, names));
}

static Strings cpu_names(Arena *arena, const Architecture *architecture)
{
    Strings names = {0};
    for (int i = 0; i < architecture->cpu_count; i++)
        PUSH(arena, names, architecture->cpus[i].name);
    return names;
}

static Error find_cpu(Arena *arena, const Architecture *architecture, const char *name,
                      const Cpu **cpu)
{
    for (int i = 0; i < architecture->cpu_count; i++) {
        *cpu = &architecture->cpus[i];
        if (same_text(name, (*cpu)->name))
            return success();
    }
    Strings names = cpu_names(arena, architecture);
    const char *meant = nearest_name(name, &names);
    if (meant)
        return failure("unknown target CPU `%.64s`; did you mean `%s`?", name, meant);
    return failure("unknown target CPU `%.32s`; these are known: %s", name, joined(arena, names));
}

static Target describe(Arena *arena, const Architecture *architecture, const Cpu *cpu,
                       FeatureSet features)
{
    const VectorUnit *unit = architecture->vector_units;
    while (unit->needs & ~features)
        unit++;
    Target target = {
        .arch = architecture->name,
        .cpu = cpu->name,
        .features = feature_names(arena, architecture, features),
        .threads = 1,
        .vector_bytes = unit->bytes,
        .registers = unit->registers,
    };
    PUSH(arena, target.keys, "cpu");
    for (int level = 0; level < COUNT(target.caches); level++)
        target.caches[level] = (int64_t)cpu->cache_kilobytes[level] * 1024;
    return target;
}

static Error describe_host(Arena *arena, Target *target)
{
    for (int i = 0; i < COUNT(architectures); i++) {
        if (!architectures[i]->host_bits)
            continue;
        FeatureSet features = host_features(architectures[i]);
        const Cpu *cpu = NULL;
        TRY(find_cpu(arena, architectures[i], architectures[i]->host_name(features), &cpu));
        *target = describe(arena, architectures[i], cpu, features);
        for (int level = 0; level < COUNT(target->caches) && host_cache_bytes(1) > 0; level++)
            target->caches[level] = host_cache_bytes(level + 1);
        target->threads = host_threads();
        return success();
    }
    return failure("kiln cannot build for this machine's architecture: name a CPU with --target");
}

/* The architecture with this CPU, or with the one that was probably meant; else the first. */
static const Architecture *architecture_of_cpu(Arena *arena, const char *name)
{
    const Architecture *likely = NULL;
    for (int i = 0; i < COUNT(architectures); i++) {
        Strings names = cpu_names(arena, architectures[i]);
        if (is_among(name, &names))
            return architectures[i];
        if (!likely && nearest_name(name, &names))
            likely = architectures[i];
    }
    return likely ? likely : architectures[0];
}

Error target_from_name(Arena *arena, const char *name, Target *target)
{
    if (same_text(name, "cuda"))
        return cuda_describe_present(arena, target);
    if (strncmp(name, "cuda:", strlen("cuda:")) == 0)
        return cuda_describe_generation(arena, name + strlen("cuda:"), target);
    if (same_text(name, "host"))
        return describe_host(arena, target);
    const Architecture *architecture = NULL;
    const char *colon = strchr(name, ':');
    if (colon) {
        TRY(find_architecture(arena, arena_string(arena, name, (size_t)(colon - name)),
                              &architecture));
        name = colon + 1;
    } else if (find_architecture(arena, name, &architecture).failed) {
        architecture = architecture_of_cpu(arena, name);
    } else {
        name = architecture->cpus[0].name;
    }
    const Cpu *cpu = NULL;
    TRY(find_cpu(arena, architecture, name, &cpu));
    *target = describe(arena, architecture, cpu, cpu->features);
    target->threads = host_threads();
    return success();
}

Error target_add_key(Arena *arena, Target *target, const char *key)
{
    size_t length = 0;
    while (key[length] && (isalnum((unsigned char)key[length]) || strchr("_-.", key[length])))
        length++;
    if (length == 0 || key[length])
        return failure("a target's key is a word of letters, digits, `_`, `-` and `.`, not `%.64s`",
                       key);
    if (!is_among(key, &target->keys))
        PUSH(arena, target->keys, arena_string(arena, key, length));
    return success();
}

/* jq may write a whole number as 1e3, so reals are read too. A missing field keeps *value. */
static Error read_whole(const json_t *json, const char *name, int64_t lowest, int64_t highest,
                        int64_t *value)
{
    if (json && (!json_whole(json, value) || *value < lowest || *value > highest))
        return failure("target.%s must be a whole number from %" PRId64 " to %" PRId64, name,
                       lowest, highest);
    return success();
}

Error target_read_count(const json_t *json, const char *name, int lowest, int highest, int *count)
{
    int64_t value = *count;
    TRY(read_whole(json, name, lowest, highest, &value));
    *count = (int)value;
    return success();
}

static Error read_strings(Arena *arena, const json_t *json, const char *name, Strings *strings)
{
    const json_t *array = json_object_get(json, name);
    bool valid = json_is_array(array);
    for (size_t i = 0; valid && i < json_array_size(array); i++) {
        valid = json_is_string(json_array_get(array, i));
        PUSH(arena, *strings, json_string_value(json_array_get(array, i)));
    }
    return valid ? success() : failure("target.%s must be an array of strings", name);
}

static Error read_features(Arena *arena, const json_t *json, const Architecture *architecture,
                           FeatureSet *features)
{
    Target listed = {0};
    TRY(read_strings(arena, json, "features", &listed.features));
    Strings known = feature_names(arena, architecture, ~(FeatureSet)0);
    for (int i = 0; i < listed.features.count; i++)
        if (!is_among(listed.features.items[i], &known))
            return failure("target.features has `%.64s`, which is none of: %s",
                           listed.features.items[i], joined(arena, known));
    *features = architecture_features(architecture, &listed);
    return success();
}

static Error read_keys(Arena *arena, const json_t *json, Target *target)
{
    if (!json_object_get(json, "keys"))
        return success();
    Strings keys = {0};
    TRY(read_strings(arena, json, "keys", &keys));
    target->keys.count = 0;
    for (int i = 0; i < keys.count; i++)
        TRY(target_add_key(arena, target, keys.items[i]));
    return success();
}

static Error read_caches(const json_t *caches, Target *target)
{
    if (!caches)
        return success();
    if (!json_is_array(caches) || json_array_size(caches) < 1 ||
        json_array_size(caches) > COUNT(target->caches))
        return failure("target.caches must be an array of 1 to %d sizes in bytes",
                       COUNT(target->caches));
    for (int level = 0; level < COUNT(target->caches); level++) {
        target->caches[level] = 0;
        TRY(read_whole(json_array_get(caches, (size_t)level), "caches", 0, (int64_t)1 << 40,
                       &target->caches[level]));
    }
    return success();
}

static Error read_vector_bytes(const json_t *json, Target *target)
{
    int widest = target->vector_bytes;
    if (target_read_count(json_object_get(json, "vector_bytes"), "vector_bytes", NARROWEST_VECTOR,
                          widest, &target->vector_bytes)
            .failed ||
        target->vector_bytes & (target->vector_bytes - 1))
        return failure("target.vector_bytes must be a power of two from %d to %d, the widest that "
                       "target.features allow",
                       NARROWEST_VECTOR, widest);
    return success();
}

/* What CPUs and GPUs both have. A field that is missing keeps the value of a typical part. */
static Error read_overrides(Arena *arena, const json_t *json, int most_registers, Target *target)
{
    TRY(target_read_count(json_object_get(json, "threads"), "threads", 1, MAX_THREADS,
                          &target->threads));
    TRY(target_read_count(json_object_get(json, "registers"), "registers", FEWEST_REGISTERS,
                          most_registers, &target->registers));
    TRY(read_vector_bytes(json, target));
    TRY(read_keys(arena, json, target));
    return read_caches(json_object_get(json, "caches"), target);
}

static Error read_gpu(Arena *arena, const json_t *json, const char *generation, Target *target)
{
    TRY(cuda_describe_generation(arena, generation, target));
    if (json_array_size(json_object_get(json, "features")) > 0)
        return failure("target.features must be empty for a GPU");
    TRY(read_overrides(arena, json, target->registers, target));
    return cuda_read_limits(arena, json_object_get(json, "gpu"), &target->gpu);
}

Error target_from_json(Arena *arena, const json_t *json, Target *target)
{
    const char *arch = json_string_value(json_object_get(json, "arch"));
    const char *name = json_string_value(json_object_get(json, "cpu"));
    if (!arch || !name || !json_object_get(json, "threads"))
        return failure("the target must have `arch`, `cpu`, `features` and `threads`");
    if (same_text(arch, "cuda"))
        return read_gpu(arena, json, name, target);
    const Architecture *architecture = NULL;
    const Cpu *cpu = NULL;
    FeatureSet features = 0;
    TRY(find_architecture(arena, arch, &architecture));
    TRY(find_cpu(arena, architecture, name, &cpu));
    TRY(read_features(arena, json, architecture, &features));
    *target = describe(arena, architecture, cpu, features);
    return read_overrides(arena, json, MOST_REGISTERS, target);
}

json_t *target_to_json(const Target *target)
{
    int levels = COUNT(target->caches);
    while (levels > 1 && target->caches[levels - 1] == 0)
        levels--;
    json_t *caches = json_array();
    for (int level = 0; level < levels; level++)
        json_array_append_new(caches, json_integer(target->caches[level]));
    json_t *json =
        json_pack("{s:s, s:s, s:o, s:i, s:o, s:i, s:i, s:o}", "arch", target->arch, "cpu",
                  target->cpu, "features", strings_to_json(&target->features), "threads",
                  target->threads, "keys", strings_to_json(&target->keys), "vector_bytes",
                  target->vector_bytes, "registers", target->registers, "caches", caches);
    if (target_is_gpu(target))
        json_object_set_new(json, "gpu", cuda_limits_to_json(&target->gpu));
    return json;
}

static Error check_host(Arena *arena, const Target *target)
{
    if (target_is_gpu(target))
        return cuda_runs_here(target);
    const Architecture *architecture = NULL;
    TRY(find_architecture(arena, target->arch, &architecture));
    if (!architecture->host_bits)
        return failure("this machine cannot run code for %s: measure on one that can with "
                       "--hosts, or check it with --emulate",
                       target->arch);
    FeatureSet present = host_features(architecture);
    FeatureSet missing = architecture_features(architecture, target) & ~present;
    if (missing)
        return failure("this CPU (%s) cannot run code for %s: it lacks %s",
                       architecture->host_name(present), target->cpu,
                       joined(arena, feature_names(arena, architecture, missing)));
    return success();
}

Error target_runs_here(const Target *target)
{
    Arena arena = {0};
    Error error = check_host(&arena, target);
    arena_free(&arena);
    return error;
}
