#!/usr/bin/env bash
# Builds the page into target/web/site. `build.sh conformance` builds the conformance runner there instead.
#
# If the present Rust cannot build for wasm32, one that can is installed with micromamba in $WSPORE_WASM_PREFIX, by
# default target/web/rust. A prefix that has one already is used as it is.
set -euo pipefail
cd "$(dirname "$0")"
name=${1:-upscale}
[[ $name == upscale || $name == conformance ]] || { echo "usage: build.sh [conformance]" >&2; exit 2; }
out=$(cd ../.. && pwd)/target/web
target=wasm32-unknown-unknown

if [[ ! -d $(rustc --print target-libdir --target $target 2>/dev/null) ]]; then
    prefix=${WSPORE_WASM_PREFIX:-$out/rust}
    if [[ ! -d $prefix/lib/rustlib/$target ]]; then
        command -v micromamba >/dev/null || { echo "run 'rustup target add $target', or install micromamba" >&2; exit 1; }
        [[ ! -e $prefix ]] || { echo "$prefix exists, and has no Rust for $target" >&2; exit 1; }
        micromamba create -y -q -p "$prefix" -c conda-forge rust=1.96.0 rust-std-$target=1.96.0
    fi
    PATH=$prefix/bin:$PATH
fi

# Building both gives wspore one set of features, so that it is compiled once.
cargo build --locked --release --target-dir "$out" --target $target -p upscale-web -p conformance-web
cargo run --locked --target-dir "$out/tools" -p bindgen -- "$out/$target/release/${name}_web.wasm" "$out/site"
cp site/* ../upscale/coffee.png "$out/site"
