#!/usr/bin/env bash
# Prints the peak memory of tuning SmolLM2-135M with LoRA, beside that of PyTorch with PEFT, and fails if it is higher.
#
#   benches/finetune.sh [--dtype f32|f16|bf16] [--batch N] [--length N] [--recompute] [--device cpu|cuda]
#
# --dtype is that of the frozen weights (default: f32), and --device is PyTorch's (default: cpu). PYTHON names an
# interpreter that has torch, transformers and peft.
set -euo pipefail
# shellcheck source=benches/common/build.sh
source "$(dirname "$0")/common/build.sh"

dtype=f32 batch=4 length=128 recompute='' device=cpu python=${PYTHON:-python3}
while (($#)); do
    case $1 in
    --dtype) dtype=${2:?needs a value} && shift ;;
    --batch) batch=${2:?needs a value} && shift ;;
    --length) length=${2:?needs a value} && shift ;;
    --device) device=${2:?needs a value} && shift ;;
    --recompute) recompute=$1 ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    *) echo "error: unexpected argument $1; see --help" >&2 && exit 2 ;;
    esac
    shift
done
"$python" -c 'import peft' 2>/dev/null || { echo "error: $python has no peft; set PYTHON" >&2 && exit 1; }

results=$target/finetune
mkdir -p "$results"
shared=(--dtype "$dtype" --batch "$batch" --length "$length" ${recompute:+"$recompute"})
# Each word is a token, so this is one batch and a sequence to hold out. The second epoch is a replay.
printf ' the%.0s' $(seq $(((batch + 1) * length + 1))) >"$results/text.txt"
# Memory does not depend on the profile, and the tests have built this one.
cargo run --quiet --locked --manifest-path "$root/examples/pretrained/Cargo.toml" --target-dir "$target" -- \
    finetune "$results/text.txt" --out "$results" --epochs 2 --held-out 1e-9 "${shared[@]}" >"$results/wspore.txt"
ours=$(sed -n 's/^peak device memory: \([0-9.]*\) MiB.*/\1/p' "$results/wspore.txt")
theirs=$("$python" "$root/benches/peers/peft_finetune.py" "$results" --device "$device" "${shared[@]}")
echo "${shared[*]}: ${ours:?} MiB in wspore, and ${theirs:?} MiB in PyTorch"
awk "BEGIN { exit !($ours <= $theirs) }"
