/* What the functions for Ansor's steps share. Each applies `replay->step` to `replay->subject`. */
#pragma once

#include "tvm/replay.h"

#define APPLY(replay, ...) replay_apply(replay, arena_format((replay)->arena, __VA_ARGS__), NULL)

void reset_iterators(Replay *replay, AnsorStage *stage);
const json_t *step_field(const Replay *replay, size_t position);
int64_t number_at(const Replay *replay, size_t position);
Integers list_at(const Replay *replay, size_t position);
Error find_numbered_stage(const Replay *replay, int64_t number, AnsorStage **stage);
Error find_iterator(const AnsorStage *stage, int64_t number, Iterator **iterator);

Error apply_split(Replay *replay);
Error apply_follow_split(Replay *replay);
Error apply_follow_fused_split(Replay *replay);
Error apply_reorder(Replay *replay);
Error apply_fuse(Replay *replay);
Error apply_annotation(Replay *replay);
Error apply_pragma(Replay *replay);
Error apply_storage_align(Replay *replay);

Error apply_compute_root(Replay *replay);
Error apply_compute_inline(Replay *replay);
Error apply_compute_at(Replay *replay);
Error apply_cache_read(Replay *replay);
Error apply_cache_write(Replay *replay);
Error apply_rfactor(Replay *replay);
