# For copies of `tune` from before `kiln round` and `kiln pool`: the names that those copies use.
# A new search sources search.bash, as `tune` does.
# shellcheck disable=SC2034,SC2154 # variables are shared with search.bash and the pipeline

source "${BASH_SOURCE[0]%/*}/search.bash"

begin_round() {
    plan begin || return
    unseen=(--unseen "$here/history" --unseen "$here/tried")
    build_deadline=(${build_until:+--deadline "$build_until"})
    run_deadline=(${run_until:+--deadline "$run_until"})
}

end_round() {
    plan end --searching "${search_time:-0}"
    report_round
}

begin_interim_race() {
    plan interim && entrants=$here/history
}

begin_race() {
    plan race || return
    announce_race
    entrants=$here/entrants
    tail -n "+$first_entrant" "$here/history" >"$entrants"
}

percent_spent() { echo "$spent_percent"; }
pick() { plan pick --top $(($1 > 0 ? $1 : 0)) "$2"; }
merge_by_score() { kiln pool --familiar "$work/familiar" -o "$1" "$1" "$2"; }
leaders() { kiln pool --leaders "$1" "$2"; }
across_sketches() { kiln pool --spread "$here/history" "$1"; }
