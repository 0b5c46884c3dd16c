#!/usr/bin/env bash
# Runs SmolLM2-135M on wspore, with default and hardware tiles, and on llama.cpp with Vulkan. Prints tokens a second for a
# prompt of 64 and for 16 tokens of decoding, and wspore's dispatches and memory. With --cpu, both run on the CPU instead.
#
#   benches/llama.sh [--cpu | --profile] [FORMAT...]
#
# FORMAT is a type of llama-quantize (default: F16 Q8_0 Q4_0). --profile shows the kernels of one token. Each figure is
# the median of ROUNDS (default: 3). Both programs use the first adapter of the driver in VK_DRIVER_FILES. llama.cpp
# comes from conda-forge through micromamba. That build uses no AVX, so for --cpu, LLAMA_BENCH can name another llama-bench.
set -euo pipefail
# shellcheck source=benches/common/build.sh
source "$(dirname "$0")/common/build.sh"
# shellcheck source=examples/pretrained/tools/llama_cpp.sh
source "$root/examples/pretrained/tools/llama_cpp.sh"

rounds=${ROUNDS:-3} formats=() flags=() on_cpu=false
[[ $rounds =~ ^[1-9][0-9]*$ ]] || { echo "error: ROUNDS must be a positive number" >&2 && exit 2; }
for argument in "$@"; do
    case $argument in
    --cpu) on_cpu=true ;;
    --profile) flags=(--profile) ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    -*) echo "error: unexpected argument $argument; see --help" >&2 && exit 2 ;;
    *) formats+=("$argument") ;;
    esac
done
((${#formats[@]})) || formats=(F16 Q8_0 Q4_0)

install_llama_cpp
make_smol "${formats[@]}"
wspore=$(build_llama_benchmark)
results=$target/llama-results
rm -rf "$results"
mkdir -p "$results"

# ours FORMAT and theirs FORMAT FLAGS... print JSON.
ours() {
    WGPU_BACKEND=vulkan "$wspore" "$gguf_files/smol-$1.gguf" --rounds "$rounds" ${flags[@]+"${flags[@]}"}
}
theirs() {
    "${LLAMA_BENCH:-$llama_cpp/llama-bench}" -m "$gguf_files/smol-$1.gguf" -p 64 -n 16 -t "$(nproc)" -r "$rounds" -o json "${@:2}" \
        2>"$results/llama.log" || { cat "$results/llama.log" >&2 && return 1; }
}

# llama.cpp passes over a software adapter unless it is named. On one, cooperative matrices slow it down.
export GGML_VK_VISIBLE_DEVICES=${GGML_VK_VISIBLE_DEVICES:-0}
if [[ $("$llama_cpp/llama-bench" --list-devices 2>&1) == *llvmpipe* ]]; then
    export GGML_VK_DISABLE_COOPMAT=1 GGML_VK_DISABLE_COOPMAT2=1
fi

for format in "${formats[@]}"; do
    echo "== $format (at $SECONDS s)" >&2
    if $on_cpu; then
        WSPORE_DEVICE=cpu ours "$format" >"$results/$format-device.json"
        theirs "$format" -ngl 0 --device none >"$results/$format-cpu.json"
        continue
    fi
    (unset WSPORE_TILES && ours "$format") >"$results/$format-default.json"
    theirs "$format" -ngl 99 --device Vulkan0 --flash-attn 0,1 >"$results/$format-vulkan.json"
    WSPORE_TILES=hardware ours "$format" >"$results/$format-hardware.json"
done
echo "- ${LLAMA_BENCH:-$(basename "$target"/llama/conda-meta/llama.cpp-*.json .json)}, with $(nproc) threads"
python3 "$root/benches/report/llama.py" "$results" "${formats[@]}"
