#!/usr/bin/env bash
# Packs the self-check with its tuner, the conformance suite, the benchmark and its peers for a Linux GPU machine with no
# Rust and no network.
#
#   benches/pack.sh [--burn] [FOLDER]
#
# FOLDER (default: pack/ in cargo's target folder) gets run.sh and one archive, under 40 MB together. --burn adds Burn,
# which is built in PEERS_TARGET_DIR. VULKAN_LOADER names the libvulkan.so.1 to bring; the default is this machine's.
set -euo pipefail
# shellcheck source=benches/common/build.sh
source "$(dirname "$0")/common/build.sh"

max_bytes=40000000 with_burn=false folder=$target/pack
for argument in "$@"; do
    case $argument in
    --burn) with_burn=true ;;
    -h | --help) exec sed -n '2,/^set /s/^# \{0,1\}//p' "$0" ;;
    -*) echo "error: unexpected argument $argument; see --help" >&2 && exit 2 ;;
    *) folder=$argument ;;
    esac
done

loader=${VULKAN_LOADER:-$(PATH=$PATH:/sbin ldconfig -p | awk '$1 == "libvulkan.so.1" && !seen++ { print $NF }')}
[[ -f $loader ]] || { echo "error: no Vulkan loader; install one, or set VULKAN_LOADER" >&2 && exit 1; }

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/lib"
cp "$loader" "$stage/lib/libvulkan.so.1"
cp "$root"/benches/{peers/torch_workloads,report/results,report/targets}.py "$stage"
# WSPORE_CASES names one file.
awk 1 "$root"/tests/conformance/cases/*.jsonl >"$stage/cases.jsonl"

# add NAME BUILD_COMMAND...
add() {
    local built
    built=$("${@:2}")
    strip -o "$stage/$1" "$built"
}
add workloads build_benchmark
add doctor build_example doctor
add conformance build_test conformance
if $with_burn; then add burn build_burn; fi

mkdir -p "$folder"
tar -C "$stage" -c . | xz >"$folder/wspore.tar.xz"
install "$root/benches/run.sh" "$folder"
bytes=$(cat "$folder/wspore.tar.xz" "$folder/run.sh" | wc -c)
((bytes < max_bytes)) || { echo "error: the pack has $bytes bytes, and the limit is $max_bytes" >&2 && exit 1; }
echo "packed $((bytes / 1000)) kB; copy $folder to the GPU machine and start its run.sh"
