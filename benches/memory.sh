#!/usr/bin/env bash
# Prints the peak memory of the training steps in wspore, eager and compiled, beside PyTorch's.
#
#   benches/memory.sh [FILTER] [--size small|large] [--device cpu|cuda]
#
# FILTER picks other workloads. --device is PyTorch's (default: cpu). PYTHON names an interpreter that has torch.
set -euo pipefail
# shellcheck source=benches/common/build.sh
source "$(dirname "$0")/common/build.sh"

filter=_step size=small device=cpu python=${PYTHON:-python3}
while (($#)); do
    case $1 in
    --size) size=${2:?needs a value} && shift ;;
    --device) device=${2:?needs a value} && shift ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    -*) echo "error: unexpected argument $1; see --help" >&2 && exit 2 ;;
    *) filter=$1 ;;
    esac
    shift
done
"$python" -c 'import torch' 2>/dev/null || { echo "error: $python has no torch; set PYTHON" >&2 && exit 1; }

wspore=$(build_benchmark)
results=$target/memory
rm -rf "$results"
mkdir -p "$results"
shared=("$filter" --size "$size" --seconds 0 --reference "$results/reference.json")
"$wspore" "${shared[@]}" --json "$results/wspore.json" >&2
"$python" "$root/benches/peers/torch_workloads.py" "${shared[@]}" --device "$device" --json "$results/torch.json" >&2
"$python" "$root/benches/report/peaks.py" "$results"
