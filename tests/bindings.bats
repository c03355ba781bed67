load helpers
load exporting

export OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1

setup_file() {
    export ODD_FOLDER="$BATS_FILE_TMPDIR/it's a \"folder\" #1"
    {
        kiln task "$FIXTURES/export/layers.kiln" --threads 2 | with_steps "parallel Y i"
        kiln task "$FIXTURES/export/shapes.kiln" | with_steps
        kiln task "$FIXTURES/export/windows.kiln" | with_steps "vectorize C j"
    } | kiln export -o "$ODD_FOLDER"
}

# call_kernels FOLDER ARGUMENT...
call_kernels() {
    local python=python3
    # The python3 on PATH may be one that does not see Debian's modules.
    python3 -c 'import numpy' 2>/dev/null || python=/usr/bin/python3
    PYTHONPATH=$1 "$python" -W error "$FIXTURES/export/call_kernels.py" "${@:2}"
}

@test "the Python module runs the kernel on arrays of any size, from several threads" {
    call_kernels "$ODD_FOLDER" results
}

@test "the Python module names what is wrong with an array" {
    call_kernels "$ODD_FOLDER" errors
}

@test "the Python module finds sizes from shapes, and asks for those that they leave open" {
    call_kernels "$ODD_FOLDER" shapes
}

@test "the Python module takes views whose strides fit, and updates one in place" {
    call_kernels "$ODD_FOLDER" windows
}

@test "the Python module takes PyTorch's tensors without a copy" {
    python3 -c 'import torch' 2>/dev/null || skip "PyTorch is not installed"
    call_kernels "$ODD_FOLDER" tensors
}

@test "a plan that has run works in a child of multiprocessing" {
    OMP_NUM_THREADS=2 call_kernels "$ODD_FOLDER" forks
}

@test "a Python module runs only its own workload's library, across reloads and folders" {
    for length in 4 6; do
        echo "input X: i32[$length] output Y: i32[i < $length] = X[i] * $length" >scale.kiln
        kiln task scale.kiln | with_steps | kiln export -o $length
    done
    cp -r 4 live
    call_kernels live reloads
}

@test "Python's compiled copy of a module never hides a new export" {
    local length
    for length in 4 6 8; do
        echo "input X: i32[$length] output Y: i32[i < $length] = X[i]" >copy.kiln
        kiln task copy.kiln --name same | with_steps >"$length"
    done
    for length in 4 6 8; do
        kiln export -o out "$length"
        stat -c %Y out/same.py
    done >seconds
    sort --check --unique --numeric-sort seconds
}

@test "pkg-config gives the flags to link with, wherever the folder is moved" {
    cp -r "$ODD_FOLDER" "moved folder"
    echo '#include <layers.h>
        int main(void) { return !layers_supported(); }' >use.c
    export PKG_CONFIG_PATH="$PWD/moved folder"
    pkg-config --cflags --libs layers | xargs cc use.c -o shared
    LD_LIBRARY_PATH="moved folder" ./shared
    rm "moved folder/liblayers.so"
    pkg-config --static --cflags --libs layers | xargs cc use.c -o static
    ./static
    [ "$(pkg-config --modversion layers)" = "$(kiln --version | grep -o '[0-9][0-9.]*' | head -1)" ]
}

@test "no name of a kernel, tensor or size breaks C, C++ or Python" {
    local name kernels=(int class llvm numpy _ errno)
    for name in "${kernels[@]}"; do
        kiln task "$FIXTURES/export/names.kiln" --name "$name" --target x86-64
        kiln task "$FIXTURES/export/names.kiln" --name "$name" --target x86-64-v2
    done | with_steps "parallel errno NULL" >db.jsonl
    run -0 kiln export db.jsonl --no-openmp -o -out
    [[ $output == *"errno: warning: the system has <errno.h> too"* ]]
    [[ $output == *"the module is numpy_kernel"* ]]
    echo '#include <errno.h>' >use.c
    printf '#include "-out/%s.h"\n' "${kernels[@]}" >>use.c
    echo "int main(void) { return $(printf '!%s_supported() + ' "${kernels[@]}") 0; }" >>use.c
    cc -std=c99 -pedantic -Wall -Wextra -Werror use.c ./-out/*.a -o from-c
    c++ -pedantic -Wall -Wextra -Werror -xc++ use.c -xnone ./-out/*.a -o from-c++
    ./from-c
    ./from-c++
    for name in int class_kernel numpy_kernel __kernel; do
        call_kernels ./-out names "$name"
    done
}
