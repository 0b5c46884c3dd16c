//! Does the one job of `wasm-bindgen-cli` that is needed here, at the version that Cargo.lock gives `wasm-bindgen`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [module, folder] = &arguments[..] else { return Err("usage: bindgen MODULE.wasm FOLDER".into()) };
    let mut bindgen = wasm_bindgen_cli_support::Bindgen::new();
    Ok(bindgen.input_path(module).web(true)?.omit_default_module_path(false).generate(folder)?)
}
