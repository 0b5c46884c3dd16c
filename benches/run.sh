#!/usr/bin/env bash
# Runs what pack.sh packed beside it: the self-check and the conformance suite, then the benchmark with its whole models
# beside PyTorch, then the tuner and what it gains, and Burn if it is there.
#
#   run.sh [--rehearse] [FOLDER]
#
# FOLDER (default: results) gets report.md, log.txt and results.tar.gz. Each step has a time limit, and all of them end
# within RUN_SECONDS (default: 560). --rehearse takes any adapter, the small size and PyTorch on the CPU, and sets no
# limit on a step. PYTHON names an interpreter that has PyTorch. Burn finds a driver in a conda prefix only with that
# prefix's lib in LD_LIBRARY_PATH.
set -uo pipefail

rehearse=false folder=results
for argument in "$@"; do
    case $argument in
    --rehearse) rehearse=true ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    -*) echo "error: unexpected argument $argument; see --help" >&2 && exit 2 ;;
    *) folder=$argument ;;
    esac
done
archive=$(dirname "$0")/wspore.tar.xz
[[ -f $archive ]] || { echo "error: $archive is missing; benches/pack.sh makes it" >&2 && exit 1; }

python=${PYTHON:-python3}
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT
# Python reads xz on a machine that lacks the program.
tar -C "$work" -xf "$archive" 2>/dev/null || "$python" -m tarfile -e "$archive" "$work" || exit
mkdir -p "$folder" "$work/results" && folder=$(cd "$folder" && pwd) && cd "$work/results" || exit
: >"$folder/log.txt"

export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-$work} XDG_CACHE_HOME=$work/cache WGPU_BACKEND=${WGPU_BACKEND:-vulkan}
mkdir "$XDG_CACHE_HOME"
if [[ $(PATH=$PATH:/sbin ldconfig -p) != *libvulkan.so.1* ]]; then
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$work/lib
fi
if $rehearse; then
    size=small torch_device=cpu deadline=${RUN_SECONDS:-3600}
else
    size=large torch_device=cuda deadline=${RUN_SECONDS:-560}
    # Without this a missing driver would mean timing a software adapter or the host.
    export WSPORE_DEVICE=gpu
    # NVIDIA's container runtime mounts its driver where the loaders do not look.
    nvidia=/usr/local/nvidia/share
    if [[ -z ${VK_DRIVER_FILES:-} && -f $nvidia/vulkan/icd.d/nvidia_icd.json ]]; then
        export VK_DRIVER_FILES=$nvidia/vulkan/icd.d/nvidia_icd.json
        export __EGL_VENDOR_LIBRARY_FILENAMES=$nvidia/glvnd/egl_vendor.d/10_nvidia.json
    fi
fi

status=0
# step NAME SECONDS COMMAND...
step() {
    local name=$1 limit=$2 left=$((deadline - SECONDS)) start=$SECONDS outcome
    if $rehearse || ((left < limit)); then limit=$left; fi
    echo "== $name" >>"$folder/log.txt"
    timeout -k 2 $((limit > 0 ? limit : 1)) "${@:3}" 2>&1 | tee "$name.log" >>"$folder/log.txt"
    case ${PIPESTATUS[0]} in
    0) outcome=done ;;
    124 | 137) outcome="stopped at its time limit" ;;
    *) outcome="FAILED ($(grep . "$name.log" | tail -n 1))" ;;
    esac
    # Burn may well spend all the time that is left on tuning.
    [[ $outcome == "done" || ($name == burn && $outcome == stopped*) ]] || status=1
    echo "- $name: $outcome, $((SECONDS - start)) s" | tee -a steps.md
}

torch=("$python" ../torch_workloads.py --device "$torch_device")
step doctor 40 ../doctor
step conformance 100 env WSPORE_CASES=../cases.jsonl ../conformance --format terse --test-threads 8
step wspore 240 ../workloads --size "$size" --seconds 0.2 --reference reference.json --json wspore.json
step torch 70 "${torch[@]}" --size "$size" --seconds 0.2 --reference reference.json --json torch.json
step cooperative 25 env WSPORE_COOPERATIVE=1 ../workloads matmul_f16 --size "$size" --json cooperative.json
step wspore-small 60 ../workloads mlp_step model_ --reference reference-small.json --json wspore-small.json
step torch-small 25 "${torch[@]}" --reference reference-small.json --json torch-small.json
# Only these two steps have the tuner's file, so the others show what a user gets by default.
tuned=(env WSPORE_TUNING="$PWD/tuning.json")
step tuner 35 "${tuned[@]}" ../doctor --tune 15
if [[ -f tuning.json ]]; then
    step tuned 60 "${tuned[@]}" ../workloads matmul conv model_ --graph --size "$size" --seconds 0.2 --json tuned.json
fi
if [[ -f ../burn ]]; then
    step burn "$deadline" ../burn --size "$size" --seconds 0.2 --reference reference.json --json burn.json
fi

{
    grep -E '^test result|shader dispatches on|NO SHADER RAN' conformance.log | sed 's/^/- conformance: /'
    grep -sh 'FAILED: ' {wspore,wspore-small,cooperative,tuned}.log | sed 's/^/- /'
    grep -E '^(add|replay|decode|weights_[a-z0-9_]+|scale_[a-z0-9_]+): ' wspore.log | sed 's/^/- /'
    "$python" ../targets.py . || status=1
} >tables.md
cat tables.md
cat steps.md tables.md >"$folder/report.md"
tar -czf "$folder/results.tar.gz" ./*.json
exit $status
