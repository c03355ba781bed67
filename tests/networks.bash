# For the tests of networks.

networks() {
    "$ROOT/tests/onnx/python" "$ROOT/tests/onnx/networks.py" "$@"
}

# Runs Python from stdin, with all of networks.py at hand.
with_networks() {
    PYTHONPATH=$ROOT/tests/onnx "$ROOT/tests/onnx/python" -B -c "from networks import *
$(cat)" "$@"
}

sources_of() {
    kiln extract "$@" | jq -r .task.workload.source
}

# Compiles with plain loops, which is quicker than the cost model's choice.
assemble_plainly() {
    kiln extract "${@:2}" | jq -c '.schedule.steps = []' | kiln assemble -o "$1" "${@:2}"
}
