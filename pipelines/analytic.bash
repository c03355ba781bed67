# The choice that is made with no measuring: `kiln lookup --fallback analytic` runs this, and so does
# `tune` for its first trials. It reads one task, and prints what the built-in cost model likes best of
# some samples and of the best ones' children. Nothing is compiled or timed, so any target will do.
#
# usage: analytic.bash [COUNT MILLISECONDS LAYOUT [SAMPLE_OPTION...]]; 0 milliseconds is no limit.
set -euo pipefail

commands=$(dirname "${BASH_SOURCE[0]}")
milliseconds=${2:-0} layout=${3:-create}
draws=320          # of each of the two generations
most_bytes=2000000 # of their records: a long schedule takes more than its length to score

now() {
    echo $((${EPOCHREALTIME//[!0-9]/} / 1000))
}

# postproc's summary is of no interest here, unless it fails.
finish() {
    local summary deadline=()
    ((milliseconds == 0)) || deadline=(--deadline "${1}e-3")
    { summary=$("$commands/kiln-postproc" --layout "$layout" "${deadline[@]}" 2>&1 >&3); } 3>&1 || {
        echo "$summary" >&2
        return 1
    }
}

# A stage after these may have had enough, and closed the pipe.
draw() {
    "$commands/kiln-$1" -n $draws "${@:2}" |
        LC_ALL=C awk -v most=$most_bytes '(bytes += length) > most && NR > 16 { exit } 1' || (($? == 141))
}

keep_best() {
    "$commands/kiln-rank" --model builtin | "$commands/kiln-pool" | "$commands/kiln-pool" --leaders 4
}

end=$(($(now) + milliseconds))
best=$(draw sample --layout "$layout" "${@:4}" | finish $((end - milliseconds / 2)) | keep_best)
[[ $best ]] || exit 0
if ((milliseconds == 0 || $(now) < end - milliseconds / 4)); then
    best=$({ echo "$best" && draw mutate <<<"$best" | finish "$end"; } | keep_best)
fi
head -n "${1:-1}" <<<"$best"
