# shellcheck shell=bash
# Installs llama.cpp and Python's gguf under $target, and makes GGUF files there. For .ci/full and benches/llama.sh,
# which set $target and source this file. What exists is not made again.

tools=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
llama_cpp=${target:?}/llama/bin gguf_python=$target/gguf-python/bin/python gguf_files=$target/gguf

install_llama_cpp() {
    if [[ ! -x $llama_cpp/llama-bench ]]; then
        command -v micromamba >/dev/null ||
            { echo "error: micromamba, which installs llama.cpp, is missing" >&2 && return 1; }
        # conda-forge's CPU build has the Vulkan backend too.
        micromamba create -y -q -p "$target/llama" -c conda-forge 'llama.cpp=*=cpu*'
    fi
    [[ -x $gguf_python ]] || python3 -m venv "$target/gguf-python"
    # Release 1 of tokenizers cannot train a vocabulary.
    "$gguf_python" -m pip install -q --disable-pip-version-check \
        gguf huggingface_hub ml_dtypes safetensors sentencepiece 'tokenizers<1'
}

# make_smol FORMAT... writes SmolLM2-135M-Instruct as $gguf_files/smol-FORMAT.gguf, and as smol-f32.gguf.
make_smol() {
    local whole=$gguf_files/smol-f32.gguf partial=$gguf_files/partial format
    mkdir -p "$gguf_files"
    if [[ ! -e $whole ]]; then
        "$gguf_python" "$tools/to_gguf.py" HuggingFaceTB/SmolLM2-135M-Instruct "$partial" smollm
        mv "$partial" "$whole"
    fi
    for format in "$@"; do
        [[ -e $gguf_files/smol-$format.gguf ]] && continue
        "$llama_cpp/llama-quantize" "$whole" "$partial" "$format" &>"$gguf_files/quantize.log" ||
            { tail "$gguf_files/quantize.log" >&2 && return 1; }
        mv "$partial" "$gguf_files/smol-$format.gguf"
    done
}
