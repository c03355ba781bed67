# The choice that is made with no measuring: `kiln lookup --fallback analytic` runs this, and so does
# `tune` for its first trials. It reads one task, evolves candidates under the built-in cost model,
# and prints the best. Nothing is compiled or timed, so any target will do.
#
# usage: analytic.bash [COUNT MILLISECONDS LAYOUT [SAMPLE_OPTION...]]; 0 milliseconds is no limit.
set -euo pipefail

commands=$(dirname "${BASH_SOURCE[0]}")
milliseconds=${2:-0} layout=${3:-create}
share=${SHARE:-256}        # candidates: the samples get two shares, and each generation of their children one
share_bytes=1250000 # of their records: a long schedule takes more than its length to score
started=$((${EPOCHREALTIME//[!0-9]/} / 1000))

# postproc's summary is of no interest here, unless it fails.
finish() {
    local summary
    { summary=$("$commands/kiln-postproc" --layout "$layout" "$@" 2>&1 >&3); } 3>&1 || {
        echo "$summary" >&2
        return 1
    }
}

# draw SHARES QUARTERS COMMAND...: so many finished candidates, by the end of so many quarters of the time.
draw() {
    local deadline=()
    ((milliseconds == 0)) || deadline=(--deadline "$((started + milliseconds * $2 / 4))e-3")
    # A stage after these may have had enough, and closed the pipe.
    {
        "$commands/kiln-$3" -n $(($1 * share)) "${@:4}" |
            LC_ALL=C awk -v most=$(($1 * share_bytes)) '(bytes += length) > most && NR > 8 { exit } 1' ||
            (($? == 141))
    } | finish "${deadline[@]}"
}

keep_best() {
    "$commands/kiln-rank" --model builtin | "$commands/kiln-pool" | "$commands/kiln-pool" --leaders 4
}

best=$(draw ${FIRST:-2} 2 sample --layout "$layout" "${@:4}" | keep_best)
for quarter in ${GENS-3 4}; do
    [[ $best ]] || exit 0
    ((milliseconds == 0 || ${EPOCHREALTIME//[!0-9]/} / 1000 < started + milliseconds * (quarter - 1) / 4 + milliseconds / 8)) || continue
    best=$({ echo "$best" && draw 1 "$quarter" mutate <<<"$best"; } | keep_best)
done
head -n "${1:-1}" <<<"$best"
