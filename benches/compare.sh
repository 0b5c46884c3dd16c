#!/usr/bin/env bash
# Runs the workloads on wspore and Burn in turn, on one adapter, and prints Burn's time over wspore's. Other work on
# the machine only ever adds time, so each library's figure is its best of ROUNDS (default: 3).
#
#   benches/compare.sh              every workload, warm; also draws docs/ratios.svg
#   benches/compare.sh ARGUMENTS    the same with the benchmark's own (FILTER, --size, --seconds), and no chart
#   benches/compare.sh --retune     forgets Burn's tuning first, which is otherwise kept from run to run
#   benches/compare.sh --cold       the first mlp_step, with Burn's caches and the driver's all empty
#
# Burn is built in PEERS_TARGET_DIR (default: peers/ in cargo's target folder), where its tuning is kept too.
set -euo pipefail
# shellcheck source=benches/common/build.sh
source "$(dirname "$0")/common/build.sh"

rounds=${ROUNDS:-3}
[[ $rounds =~ ^[1-9][0-9]*$ ]] || { echo "error: ROUNDS must be a positive number" >&2 && exit 2; }
cold=false retune=false arguments=() report=()
for argument in "$@"; do
    case $argument in
    --cold) cold=true ;;
    --retune) retune=true ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    *) arguments+=("$argument") ;;
    esac
done
if $cold; then
    arguments+=(mlp_step) report=(--cold) rounds=1
elif [[ ${#arguments[@]} == 0 ]]; then
    report=(--chart "$root/docs/ratios.svg")
fi

wspore=$(build_benchmark)
burn=$(build_burn)
results=$target/compare
rm -rf "$results"
mkdir -p "$results"

# Burn, Mesa and NVIDIA's driver all keep their caches under XDG_CACHE_HOME.
wspore_cache=$results/wspore-cache
burn_cache=$(cd "$peers_target" && pwd)/cache
if $cold; then
    burn_cache=$results/burn-cache
    unset MESA_SHADER_CACHE_DIR __GL_SHADER_DISK_CACHE_PATH
elif $retune; then
    rm -rf "$burn_cache"
fi
mkdir -p "$wspore_cache" "$burn_cache"

# Under Burn, a driver in a conda prefix loads only with that prefix's libraries on the path.
prefix=${VK_DRIVER_FILES:-}
prefix=${prefix%/share/vulkan/icd.d/*}
libraries=${LD_LIBRARY_PATH:-}
if [[ -n $prefix && -d $prefix/conda-meta ]]; then libraries=$prefix/lib${libraries:+:$libraries}; fi

# run NAME EXECUTABLE CACHE. Inside a Cargo project Burn would keep its tuning in that project's target folder.
run() {
    echo "== $1, round $round of $rounds"
    (cd / && XDG_CACHE_HOME=$3 LD_LIBRARY_PATH=$libraries "$2" ${arguments[@]+"${arguments[@]}"} \
        --reference "$results/reference.json" --json "$results/$1-$round.json")
    echo
}

for ((round = 1; round <= rounds; round++)); do
    run wspore "$wspore" "$wspore_cache"
    run burn "$burn" "$burn_cache"
done
python3 "$root/benches/report/ratios.py" "$results" ${report[@]+"${report[@]}"}
