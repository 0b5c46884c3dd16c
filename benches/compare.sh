#!/usr/bin/env bash
# Runs the workloads on wspore and a peer in turn, on one adapter, and prints the peer's time over wspore's. Each time
# is the median of ROUNDS (default: 3). wspore runs with the adapter's own tiles, which the last line is about, and with
# the hardware tiles that GPUs get. If WSPORE_TILES is set, it runs only with those.
#
#   benches/compare.sh              every workload beside Burn, warm; also draws docs/ratios.svg
#   benches/compare.sh ARGUMENTS    the same with the benchmark's own (FILTER, --size, --seconds), and no chart
#   benches/compare.sh --retune     forgets Burn's tuning first, which is otherwise kept from run to run
#   benches/compare.sh --cold       the first mlp_step, with Burn's caches and the driver's all empty
#   benches/compare.sh --onnx       MiniLM and ResNet-18 beside ONNX Runtime's WebGPU provider
#
# Burn is built in PEERS_TARGET_DIR (default: peers/ in cargo's target folder), where its tuning is kept too. For --onnx,
# PYTHON names an interpreter that has the packages of peers/onnx-requirements.txt.
set -euo pipefail
# shellcheck source=benches/common/build.sh
source "$(dirname "$0")/common/build.sh"

rounds=${ROUNDS:-3}
[[ $rounds =~ ^[1-9][0-9]*$ ]] || { echo "error: ROUNDS must be a positive number" >&2 && exit 2; }
cold=false retune=false peer=burn arguments=() report=()
for argument in "$@"; do
    case $argument in
    --cold) cold=true ;;
    --retune) retune=true ;;
    --onnx) peer=onnx ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    *) arguments+=("$argument") ;;
    esac
done
if $cold; then
    report=(--cold) rounds=1
elif [[ $peer == burn && ${#arguments[@]} == 0 && -z ${WSPORE_TILES:-} ]]; then
    report=(--chart "$root/docs/ratios.svg")
fi

if [[ $peer == burn ]]; then
    if $cold; then arguments+=(mlp_step); fi
    arguments+=(--compared)
    peer_command=("$(build_burn)")
else
    python=${PYTHON:-python3} models=$target/models
    export ORT_DISABLE_TELEMETRY=1
    "$python" -c 'import onnxruntime_ep_webgpu' 2>/dev/null ||
        { echo "error: $python lacks the packages of benches/peers/onnx-requirements.txt; set PYTHON" >&2 && exit 1; }
    [[ -f $models/ResNet18.onnx ]] || "$python" "$root/benches/peers/onnx_export.py" "$models"
    arguments+=(model_ --models "$models")
    peer_command=("$("$python" -c 'import sys; print(sys.executable)')" "$root/benches/peers/onnx_workloads.py")
fi
wspore=$(build_benchmark)
results=$target/compare
rm -rf "$results"
mkdir -p "$results" "$peers_target"

# Burn, Mesa and NVIDIA's driver all keep their caches under XDG_CACHE_HOME.
peer_cache=$(cd "$peers_target" && pwd)/cache
if $cold; then
    peer_cache=$results/peer-cache
    unset MESA_SHADER_CACHE_DIR __GL_SHADER_DISK_CACHE_PATH
elif $retune; then
    rm -rf "$peer_cache"
fi

# Under a peer, a driver in a conda prefix loads only with that prefix's libraries on the path.
prefix=${VK_DRIVER_FILES:-}
prefix=${prefix%/share/vulkan/icd.d/*}
libraries=${LD_LIBRARY_PATH:-}
if [[ -n $prefix && -d $prefix/conda-meta ]]; then libraries=$prefix/lib${libraries:+:$libraries}; fi

# run NAME CACHE COMMAND... Inside a Cargo project Burn would keep its tuning in that project's target folder.
run() {
    echo "== $1, round $round of $rounds"
    mkdir -p "$2"
    (cd / && XDG_CACHE_HOME=$2 LD_LIBRARY_PATH=$libraries "${@:3}" --seconds 0.25 "${arguments[@]}" \
        --reference "$results/reference.json" --json "$results/$1-$round.json")
    echo
}

for ((round = 1; round <= rounds; round++)); do
    run wspore "$results/wspore-cache" "$wspore"
    run "$peer" "$peer_cache" "${peer_command[@]}"
    if [[ -z ${WSPORE_TILES:-} ]]; then
        run hardware "$results/hardware-cache" env WSPORE_TILES=hardware "$wspore" --graph
    fi
done
python3 "$root/benches/report/ratios.py" "$results" --peer "$peer" ${report[@]+"${report[@]}"}
