# The examples' tasks at other shapes, with their index data.
# shellcheck shell=bash

# integers FILE: the numbers on stdin, each below 65536, as a vector of int32.
integers() {
    local numbers number
    mapfile -t numbers
    {
        printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' \
            "{'descr': '<i4', 'fortran_order': False, 'shape': (${#numbers[@]},), }"
        for number in "${numbers[@]}"; do
            printf -v number '\\x%02x\\x%02x\\x00\\x00' $((number % 256)) $((number / 256))
            printf '%b' "$number"
        done
    } >"$1"
}

# small_task FILE SETTINGS [TASK-FLAG...]
small_task() {
    local flags=() setting
    local -A value
    for setting in $2; do
        flags+=(-D "$setting")
        value[${setting%=*}]=${setting#*=}
    done
    if [[ $1 == */examples/sparse_dense.kiln ]]; then # rows of growing length
        jq -n "range(${value[M]} + 1) | . * . * ${value[NNZ]} / ${value[M]} / ${value[M]} | floor" |
            integers starts.npy
        jq -n "range(${value[NNZ]}) | . * 7 % ${value[K]}" | integers columns.npy
        flags+=(--input starts=starts.npy --input columns=columns.npy)
    fi
    kiln task "$1" "${flags[@]}" "${@:3}"
}

# stateful_tasks FOLDER [TASK-FLAG...]: each example in examples/stateful.
stateful_tasks() {
    local file
    local -A settings=(
        [decode_append]='H=2 D=20 CAP=37' [gru]='T=5 B=3 K=7 N=19' [heat]='N=53 T=9' [iir]='H=9 W=70'
        [integral_image]='H=19 W=70' [selective_scan]='L=9 D=21 N=8' [top_k]='N=300 K=5 WIDTH=8'
    )
    for file in "$1"/stateful/*.kiln; do
        small_task "$file" "${settings[$(basename "$file" .kiln)]}" "${@:2}" || return
    done
}
