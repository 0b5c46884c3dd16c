//! What is not implemented, or is broken, is an error that names it.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::common::{Run, command, copy, edit, folder, run};

fn assert_refused(flag: &str, model: &Path, reason: &str) -> Result<()> {
    let mut command = command(flag, model, &["hello"]);
    command.env("WSPORE_DEVICE", "host");
    let Run { code, out, err } = run(command, "")?;
    assert!(code == Some(1) && out.is_empty() && err.contains(reason), "no {reason:?} in {err}");
    Ok(())
}

#[test]
fn a_setting_that_is_not_implemented_is_refused() -> Result<()> {
    for (changes, reason) in [
        (json!({"model_type": "gemma"}), "is a model of kind gemma"),
        (json!({"architectures": ["Qwen2ForSequenceClassification"]}), "Qwen2ForSequenceClassification is not"),
        (json!({"hidden_act": "gelu"}), "hidden_act is only supported as \"silu\""),
        (json!({"rope_scaling": {"type": "yarn", "factor": 4}}), "rope scaling yarn"),
        (json!({"rope_parameters": {"rope_type": "dynamic"}}), "rope scaling dynamic"),
        (json!({"rope_scaling": {"factor": 4}}), "the setting factor is not supported"),
        (json!({"rope_scaling": {"type": "llama3", "factor": 4}}), "low_freq_factor is missing"),
        (json!({"rope_scaling": {"type": "linear", "factor": 0}}), "must be positive"),
        (json!({"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        (json!({"quantization_config": {"quant_method": "gptq"}}), "quantization_config is not supported"),
        (json!({"layer_types": ["full_attention", "linear_attention"]}), "layer type linear_attention"),
        (json!({"model_type": "llama", "sliding_window": 8}), "sliding_window is not supported"),
        (json!({"num_attention_heads": 0}), "num_attention_heads must be from 1"),
        (json!({"num_key_value_heads": 3}), "3 key heads do not divide 4 heads"),
        (json!({"num_hidden_layers": 1_000_000}), "past the limit"),
        (json!({"hidden_size": "wide"}), "the setting hidden_size: invalid type"),
    ] {
        let model = copy("qwen2")?;
        edit(&model.path().join("config.json"), &changes)?;
        assert_refused("--model", model.path(), reason)?;
    }
    let model = copy("qwen2")?;
    edit(&model.path().join("generation_config.json"), &json!({"num_beams": 4}))?;
    assert_refused("--model", model.path(), "num_beams is only supported as 1")
}

#[test]
fn weights_that_do_not_match_the_configuration_are_refused() -> Result<()> {
    for (changes, reason) in [
        (json!({"model_type": "mistral"}), "k_proj.bias, which a model of this configuration does not use"),
        (json!({"num_hidden_layers": 1}), "a tensor model.layers.1."),
        (json!({"num_hidden_layers": 3}), "no tensor model.layers.2."),
        (json!({"intermediate_size": 41}), "has the shape [40, 32], where the configuration calls for [41, 32]"),
    ] {
        let model = copy("qwen2")?;
        edit(&model.path().join("config.json"), &changes)?;
        assert_refused("--model", model.path(), reason)?;
    }
    Ok(())
}

#[test]
fn a_missing_or_broken_file_is_named() -> Result<()> {
    let model = copy("llama2")?;
    assert_refused("--model", model.path(), "has no tokenizer.json")?;
    fs::copy(folder("qwen2/tokenizer.json"), model.path().join("tokenizer.json"))?;
    assert_refused("--model", model.path(), "has no chat template")?;
    for (template, reason) in [
        ("{% if %}", "the chat template cannot be read"),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
        ("{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}", "ran out of fuel"),
        ("", "gives no text"),
    ] {
        fs::write(model.path().join("chat_template.jinja"), template)?;
        assert_refused("--model", model.path(), reason)?;
    }
    fs::remove_file(model.path().join("model-00002-of-00002.safetensors"))?;
    assert_refused("--model", model.path(), "model-00002-of-00002.safetensors")?;
    assert_refused("--gguf", &model.path().join("absent.gguf"), "absent.gguf")?;
    assert_refused("--gguf", &model.path().join("config.json"), "GGUF")
}

#[test]
fn a_wrong_flag_is_refused() -> Result<()> {
    for flags in [["--temperature", "-1"], ["--temperature", "nan"], ["--dtype", "i8"], ["--gguf", "other.gguf"]] {
        let Run { code, err, .. } = run(command("--model", &folder("qwen2"), &flags), "")?;
        assert!(code == Some(2) && err.contains(flags[0]), "{err}");
    }
    Ok(())
}
