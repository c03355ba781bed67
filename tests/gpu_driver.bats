# The driver's side of GPU kernels, against a stand-in for NVIDIA's driver that interprets PTX.
# shellcheck disable=SC2154 # run sets stderr
load helpers

export LD_LIBRARY_PATH=$PROGRAMS/fake-gpu${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# candidates COUNT WORKLOAD [TASK-FLAG...]
candidates() {
    kiln task --target cuda "${@:2}" | kiln sample -n $((3 * $1)) | kiln postproc 2>/dev/null |
        kiln rank --model random --top "$1" | kiln build --strict --no-emulation
}

setup_file() {
    export BUILT=$BATS_FILE_TMPDIR/built.jsonl
    candidates 2 "$EXAMPLES/dense.kiln" -D M=9 -D N=20 -D K=12 >"$BUILT"
}

export_rows() {
    local name
    for name in "$@"; do
        candidates 1 "$FIXTURES/export/rows_of_table.kiln" --name "$name"
    done | kiln export -o out
}

@test "plain cuda is the card that is present" {
    kiln task "$EXAMPLES/matmul.kiln" --target cuda |
        jq -e '.task.target | .cpu == "sm_90" and .gpu.multiprocessors == 7'
}

@test "run checks a kernel on the card, and times it with events" {
    FAKE_GPU_LOG=calls kiln run --strict "$BUILT" >out.jsonl
    jq -se 'length == 2 and all(.result | .kind == "measured" and .checked == "all" and .seconds > 0)' out.jsonl
    grep -qx cuLaunchKernel calls
    grep -qx cuEventElapsedTime calls
}

@test "--flush-cache fills the card's L2 before each timed call" {
    head -1 "$BUILT" >one.jsonl
    FAKE_GPU_LOG=calls kiln run --flush-cache --repeats 4 one.jsonl | jq -e .result.cold
    [ "$(grep -A1 -x evicted calls | grep -cx cuEventRecord)" = 4 ]
    FAKE_GPU_LOG=warm kiln run --repeats 4 one.jsonl | jq -e '.result.cold | not'
    run -1 grep -x evicted warm
}

@test "the PTX of sampled kernels gives the reference's results" {
    {
        candidates 3 "$EXAMPLES/matmul.kiln" -D M=37 -D N=40 -D K=19
        candidates 3 "$EXAMPLES/softmax.kiln" -D M=5 -D N=150
        candidates 2 "$EXAMPLES/conv2d.kiln" -D H=6 -D W=5 -D CI=4 -D CO=8
        candidates 2 "$EXAMPLES/dense_int8.kiln" -D M=7 -D N=9 -D K=20
        for workload in "$FIXTURES"/edge-cases/{bits,embedding,floor_division,half_and_double,wrap_and_saturate}.kiln; do
            candidates 1 "$workload"
        done
    } | kiln run --check-only >out.jsonl
    jq -c '.error // empty' out.jsonl
    jq -se '(unique_by(.task.id) | length) == 9 and all(.result.checked == "all")' out.jsonl
}

@test "a kernel that is wrong or faults on the card costs one record" {
    # The same code, given other operands or smaller ones.
    sed 's/max(acc/min(acc/; s/X\[i, k\] \* /X[i, k] - /' "$EXAMPLES/dense.kiln" >other.kiln
    for task in "other.kiln -D M=9 -D N=20 -D K=12" "$EXAMPLES/dense.kiln -D M=1 -D N=2 -D K=3"; do
        # shellcheck disable=SC2086 # the flags are words
        kiln task --target cuda $task | jq -c --slurpfile built "$BUILT" '$built[0] + {task}'
    done | cat - "$BUILT" | kiln run >out.jsonl
    [ "$(jq -r '.error.kind // .result.kind' out.jsonl | xargs)" = "wrong-answer runtime measured measured" ]
    jq -se '.[1].error.message | test("CUDA_ERROR_ILLEGAL_ADDRESS")' out.jsonl
}

@test "PTX that the driver refuses is the candidate's fault, and an old driver is not" {
    FAKE_GPU_FAIL='cuModuleLoadData 218' kiln run "$BUILT" | jq -se 'all(.error.kind == "compile-device")'
    FAKE_GPU_FAIL='cuModuleLoadData 222' run -1 --separate-stderr kiln run "$BUILT"
    jq -se 'length == 2 and all(.error == null and .result == null)' <<<"$output"
    [[ $stderr == *CUDA_ERROR_UNSUPPORTED_PTX_VERSION* ]]
}

@test "with no card, run says so once and marks no candidate" {
    FAKE_GPU_FAIL='cuInit 100' run -1 --separate-stderr kiln run "$BUILT"
    jq -se 'length == 2 and all(.error == null and .result == null)' <<<"$output"
    [ "$(grep -c 'no GPU' <<<"$stderr")" = 1 ]
}

@test "exported kernels take device pointers and a stream, and link into one program" {
    export_rows rows again
    cc -std=c99 -Wall -Wextra -Werror -pedantic -Iout "$FIXTURES/export/call_gpu.c" out/lib{rows,again}.a \
        "$PROGRAMS/fake-gpu/libcuda.so.1" -o call
    ./call
    c++ -fsyntax-only -Wall -Werror -x c++ out/rows.h
    [ "$(nm -D --defined-only --just-symbols out/librows.so | xargs)" = \
        "rows_create rows_destroy rows_device_error rows_run rows_set_stream" ]
    [ "$(readelf -d out/librows.so | grep NEEDED | grep -vc libc.so)" = 0 ]
}

@test "create gives back all that it took, whichever of the driver's calls fails" {
    candidates 1 "$EXAMPLES/norm.kiln" -D M=4 -D N=4 | kiln export -o out
    echo '#include "norm.h"
          int main(void) { norm_plan *plan = norm_create(); norm_destroy(plan); return plan ? 0 : norm_device_error(); }' |
        cc -x c - -Iout -Lout -lnorm -Wl,-rpath,"$PWD/out" -o create
    for function in cuInit cuDevicePrimaryCtxRetain cuModuleLoadData cuModuleGetFunction cuMemAlloc_v2 cuCtxSynchronize none; do
        rm -f calls
        FAKE_GPU_LOG=calls FAKE_GPU_FAIL="$function 2" run ./create
        [ "$status" = "$([ "$function" = none ] && echo 0 || echo 2)" ]
        for pair in cuDevicePrimaryCtxRetain:cuDevicePrimaryCtxRelease_v2 cuModuleLoadData:cuModuleUnload \
            cuMemAlloc_v2:cuMemFree_v2 cuCtxPushCurrent_v2:cuCtxPopCurrent_v2; do
            taken=$(grep -vx "$function" calls | grep -cx "${pair%:*}" || true)
            [ "$taken" = "$(grep -cx "${pair#*:}" calls || true)" ]
        done
    done
}

@test "tune searches on the card, and exports the winner" {
    kiln tune "$EXAMPLES/matmul.kiln" -D M=16 -D N=16 -D K=8 --target cuda --trials 6 --db db.jsonl -o out
    kiln rank --top 1 db.jsonl | jq -e '.result.kind == "measured" and .result.race'
    grep -q matmul_set_stream out/matmul.h
}

@test "the benchmark's kit races on a machine that has neither kiln nor jq" {
    [ -e "${CUDA_HOME:-/usr/local/cuda}/include/cudnn.h" ] || skip "the headers of cuDNN are not installed"
    printf 'small\tmatmul\tM=8 N=8 K=4\tcublas-matmul\t1000\n' >cases.tsv
    CASES_FILE=cases.tsv CANDIDATES=2 "$ROOT/tests/bench/gpu/pack" "$(kiln --exec-path)/kiln-run" kit
    gzip -dc kit/small.libraries.gz | jq -e '.method == "cublas-matmul" and .artifact.code'
    # cuBLAS needs a real card, so a candidate stands in for it.
    gzip -dc kit/small.candidates.gz | jq -cn 'input | {method: "stand-in"} + .' | gzip >kit/small.libraries.gz
    mkdir bare
    for tool in bash awk sort gzip date mkdir rm; do
        ln -s "$(command -v "$tool")" bare/
    done
    run -0 env PATH="$PWD/bare" kit/race
    [[ ${lines[1]} =~ ^small\ +2\ +0\ +[0-9.]+\ +[0-9.]+\ +[0-9.]+\ +1000\ MISSED\ +stand-in$ ]]
}
