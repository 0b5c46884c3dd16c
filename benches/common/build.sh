# shellcheck shell=bash
# Building the executables, for the scripts in benches/. Each function prints the path of one.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
mkdir -p "${CARGO_TARGET_DIR:-$root/target}"
target=$(cd "${CARGO_TARGET_DIR:-$root/target}" && pwd)
peers_target=${PEERS_TARGET_DIR:-$target/peers}

# executable NAME CARGO_ARGUMENTS...
executable() {
    cargo "${@:2}" --message-format json-render-diagnostics |
        sed -n "/\"name\":\"$1\"/s/.*\"executable\":\"\([^\"]*\)\".*/\1/p" | grep .
}

build_benchmark() {
    executable workloads bench --manifest-path "$root/Cargo.toml" --bench workloads --no-run
}

build_test() {
    executable "$1" test --manifest-path "$root/Cargo.toml" --release --test "$1" --no-run
}

build_example() {
    executable "$1" build --manifest-path "$root/Cargo.toml" --release --example "$1"
}

build_burn() {
    executable wspore-peers build --manifest-path "$root/benches/peers/Cargo.toml" --release --locked \
        --target-dir "$peers_target"
}

build_llama_benchmark() {
    executable llama bench --manifest-path "$root/examples/pretrained/Cargo.toml" --bench llama --no-run --locked \
        --target-dir "$target"
}
