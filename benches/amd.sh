#!/usr/bin/env bash
# Compiles the hot kernels for AMD's GPUs with Mesa's RADV, which needs no card, and prints what the compiler made of
# each, then a verdict on each target.
#
#   benches/amd.sh [FILTER]           the cases whose name contains FILTER, or the one that it names
#   benches/amd.sh --code [FILTER]    their machine code too, with the main loop marked
#   benches/amd.sh --mix [FILTER]     their main loop's instructions too, counted by kind
#
# FAMILIES names the chips (default: "navi21 vega10", which are RDNA 2 and GCN 5). RADV names the driver's manifest;
# the default is that of Debian's mesa-vulkan-drivers. WSPORE_SHADERS names a folder for the WGSL.
set -euo pipefail
# shellcheck source=benches/common/build.sh
source "$(dirname "$0")/common/build.sh"

filter='' report=()
for argument in "$@"; do
    case $argument in
    --code | --mix) report+=("$argument") ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    -*) echo "error: unexpected argument $argument; see --help" >&2 && exit 2 ;;
    *) filter=$argument ;;
    esac
done
driver=${RADV:-/usr/share/vulkan/icd.d/radeon_icd.$(uname -m).json}
[[ -f $driver ]] || { echo "error: $driver is missing; install mesa-vulkan-drivers, or set RADV" >&2 && exit 1; }

# Nothing is timed, so the crate is built the fastest way.
program=$(executable amd --config profile.dev.package.wspore.opt-level=0 build \
    --manifest-path "$root/Cargo.toml" --bench amd)
mkdir -p "$target/amd"
for family in ${FAMILIES:-navi21 vega10}; do
    VK_DRIVER_FILES=$driver RADV_FORCE_FAMILY=$family XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-$target/amd} \
        "$program" "$filter" >"$target/amd/$family.jsonl"
    report+=("$target/amd/$family.jsonl")
done
python3 "$root/benches/report/amd.py" "${report[@]}"
