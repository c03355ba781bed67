# The choice that is made with no measuring: `kiln lookup --fallback analytic` runs this, and so does
# `tune` for its first trials. It reads one task, and prints the candidates that the analytic cost
# model likes best. Nothing is compiled or timed, so any target will do.
#
# usage: analytic.bash [COUNT MILLISECONDS LAYOUT [SAMPLE_OPTION...]]; 0 milliseconds is no limit.
set -euo pipefail

commands=$(dirname "${BASH_SOURCE[0]}")
draws=1024
most_bytes=5000000 # of the records drawn: a long schedule takes more than its length to score
deadline=()
((${2:-0} == 0)) || deadline=(--deadline "$((${EPOCHREALTIME//[!0-9]/} / 1000 + $2))e-3")

# A stage after these may have had enough, and closed the pipe.
draw() {
    "$commands/kiln-sample" -n $draws --layout "${3:-create}" "${@:4}" |
        LC_ALL=C awk -v most=$most_bytes '(bytes += length) > most && NR > 16 { exit } 1' || (($? == 141))
}

# postproc's summary is of no interest here, unless it fails.
finish() {
    local summary
    { summary=$("$commands/kiln-postproc" --layout "${3:-create}" "${deadline[@]}" 2>&1 >&3); } 3>&1 || {
        echo "$summary" >&2
        return 1
    }
}

draw "$@" | finish "$@" | "$commands/kiln-rank" --model analytic --top "${1:-1}"
