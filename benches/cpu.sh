#!/usr/bin/env bash
# Runs the CPU device in graph mode beside PyTorch on the same cores, beside itself with one thread, and on MiniLM beside
# the references. Each time is the median of ROUNDS (default: 3). PYTHON names an interpreter that has torch.
#
#   benches/cpu.sh [FILTER...]
set -euo pipefail
# shellcheck source=benches/common/build.sh
source "$(dirname "$0")/common/build.sh"

rounds=${ROUNDS:-3} python=${PYTHON:-python3} results=$target/cpu
[[ $rounds =~ ^[1-9][0-9]*$ ]] || { echo "error: ROUNDS must be a positive number" >&2 && exit 2; }
[[ ${1:-} != -h && ${1:-} != --help ]] || exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0"
"$python" -c 'import torch' 2>/dev/null || { echo "error: $python lacks torch; set PYTHON" >&2 && exit 1; }
(($#)) || set -- add tiny sum softmax gather matmul_1024 conv conv_backward attention mlp_step transformer_step model_

wspore=$(build_benchmark)
rm -rf "$results"
mkdir -p "$results"
export WSPORE_DEVICE=cpu

for ((round = 1; round <= rounds; round++)); do
    echo "== round $round of $rounds"
    "$wspore" "$@" --graph --reference "$results/reference.json" --json "$results/cpu-$round.json"
    "$python" "$root/benches/peers/torch_workloads.py" --device cpu --reference "$results/reference.json" \
        --json "$results/torch-$round.json"
    WSPORE_THREADS=1 "$wspore" "$@" --graph --json "$results/single-$round.json"
done
if grep -q model_minilm "$results/cpu-1.json"; then
    WSPORE_DEVICE=host "$wspore" model_minilm --graph --json "$results/references-1.json"
fi
python3 "$root/benches/report/cpu.py" "$results"
