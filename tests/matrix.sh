#!/usr/bin/env bash
# Runs the conformance suite on each adapter, and prints a Markdown table. For Debian and Ubuntu.
#
#   tests/matrix.sh [ROW...]   every row by default; the logs go to target/matrix
#
# What a row lacks is installed, with apt or under target/ with micromamba.
#   WSPORE_FILTER           runs only the cases whose names contain this
#   WSPORE_LAVAPIPE_PREFIX  a conda prefix with mesa-lavapipe, by default target/lavapipe
#   WSPORE_WASM_PREFIX      see examples/web/build.sh
set -uo pipefail
cd "$(dirname "$0")/.." || exit
ROWS=(lavapipe conda-lavapipe gl swiftshader baseline downlevel hardware-tiles conda-hardware-tiles subgroups-of-4
    subgroups-of-16 loose loose-hardware-tiles host cpu cpu-threads browser browser-hardware-tiles)

# A choice left in the environment would change what a row tests.
unset WSPORE_DEVICE WSPORE_TILES WSPORE_BASELINE WSPORE_DOWNLEVEL WSPORE_LOOSE WSPORE_COOPERATIVE WSPORE_CASES
unset WGPU_BACKEND WGPU_ADAPTER_NAME VK_DRIVER_FILES VK_ICD_FILENAMES LP_NATIVE_VECTOR_WIDTH WSPORE_THREADS
export XDG_RUNTIME_DIR=${XDG_RUNTIME_DIR:-/tmp}

apt_install() {
    local package missing=() sudo=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || sudo=(sudo)
    "${sudo[@]}" apt-get update -q && "${sudo[@]}" apt-get install -qy --no-install-recommends "${missing[@]}"
}

# Each of these readies an adapter, and sets `want` to a pattern that only its name matches.

vulkan() {
    # Without the backend named, a driver that fails to load would fall back to GL.
    export WGPU_BACKEND=vulkan VK_DRIVER_FILES=$1
    want=$2
    apt_install libvulkan1
}

lavapipe() {
    apt_install mesa-vulkan-drivers || return
    local version
    version=$(dpkg-query -Wf '${source:Upstream-Version}' mesa-vulkan-drivers)
    vulkan "$(dpkg -L mesa-vulkan-drivers | grep -m1 'lvp_icd.*json')" "llvmpipe*vulkan*Mesa $version*"
}

conda_lavapipe() {
    local prefix=${WSPORE_LAVAPIPE_PREFIX:-$PWD/target/lavapipe} version
    [[ -e $prefix ]] || micromamba create -y -q -p "$prefix" -c conda-forge mesa-lavapipe || return
    version=$(basename "$prefix"/conda-meta/mesa-lavapipe-*.json | cut -d- -f3)
    [[ $version == [0-9]* ]] || { echo "$prefix has no mesa-lavapipe"; return 1; }
    vulkan "$(echo "$prefix"/share/vulkan/icd.d/lvp_icd*.json)" "llvmpipe*vulkan*Mesa $version*"
}

gl() {
    export WGPU_BACKEND=gl LIBGL_ALWAYS_SOFTWARE=1
    want='llvmpipe*\[gl *Mesa*'
    apt_install libegl1 libegl-mesa0 libgl1-mesa-dri
}

chromium_folder() {
    [[ -n ${WSPORE_CHROMIUM:-} ]] || apt_install chromium >&2 || return
    dirname "$(realpath "${WSPORE_CHROMIUM:-/usr/lib/chromium/chromium}")"
}

browser() {
    want='*\[webgpu\]*Chromium*'
    suite=(examples/web/test.sh cases)
    chromium_folder >/dev/null && { command -v npm >/dev/null || apt_install nodejs npm; }
}

# Runs in a subshell, so that its exports end with it. Prints the row of the table.
run() (
    log=target/matrix/$1.log
    suite=(cargo test --test conformance --)
    {
        case $1 in
        lavapipe) lavapipe ;;
        conda-lavapipe) conda_lavapipe ;;
        gl) gl ;;
        swiftshader) folder=$(chromium_folder) && vulkan "$folder/vk_swiftshader_icd.json" 'SwiftShader*\[vulkan*' ;;
        baseline) lavapipe && export WSPORE_BASELINE=1 ;;
        downlevel) lavapipe && export WSPORE_DOWNLEVEL=1 WSPORE_TILES=hardware ;;
        subgroups-of-*)
            bits=$((32 * ${1##*-}))
            conda_lavapipe && want="*$bits bits*" && export LP_NATIVE_VECTOR_WIDTH=$bits WSPORE_TILES=hardware
            ;;
        loose) lavapipe && export WSPORE_LOOSE=1 ;;
        loose-hardware-tiles) lavapipe && export WSPORE_LOOSE=1 WSPORE_TILES=hardware ;;
        hardware-tiles) lavapipe && export WSPORE_TILES=hardware ;;
        conda-hardware-tiles) conda_lavapipe && export WSPORE_TILES=hardware WSPORE_COOPERATIVE=1 ;;
        host) want=host && export WSPORE_DEVICE=host ;;
        cpu) want='cpu ?1 thread?' && export WSPORE_DEVICE=cpu WSPORE_THREADS=1 ;;
        cpu-threads) want='cpu ?3 threads?' && export WSPORE_DEVICE=cpu WSPORE_THREADS=3 ;;
        browser) browser ;;
        browser-hardware-tiles) browser && export WSPORE_TILES=hardware ;;
        esac && "${suite[@]}" ${WSPORE_FILTER:+"$WSPORE_FILTER"}
    } >"$log" 2>&1
    status=$?
    adapter=$(sed -nE 's/^[0-9]+ shader dispatches on //p; s/^NO SHADER RAN: the device is //p' "$log")
    read -r passed failed < <(sed -nE 's/^test result: .* ([0-9]+) passed; ([0-9]+) failed.*/\1 \2/p' "$log")
    result="$passed of $((passed + failed))"
    # shellcheck disable=SC2053 # `want` is a pattern.
    if [[ -z $passed ]]; then
        result="**did not finish**" status=1
    elif [[ $adapter != $want ]]; then
        result="**wrong adapter**" status=1
    elif ((status != 0 || passed == 0)); then
        result="**$result, failed**" status=1
    fi
    echo "| $1 | $adapter | $result |"
    ((status == 0)) || echo "$1 failed: see $log" >&2
    exit $status
)

(($#)) || set -- "${ROWS[@]}"
for row; do
    [[ " ${ROWS[*]} " == *" $row "* && $row != *" "* ]] || { echo "there is no row '$row'; use: ${ROWS[*]}" >&2; exit 2; }
done
mkdir -p target/matrix
printf '| Row | Adapter | Cases passed%s |\n|---|---|---|\n' "${WSPORE_FILTER:+ (only \`$WSPORE_FILTER\`)}"
status=0
for row; do
    run "$row" || status=1
done
exit $status
