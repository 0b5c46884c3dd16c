//! Llama-family models against transformers and llama.cpp. make_llamas.py writes the small models and the expected
//! values. The ignored tests download SmolLM2 or need llama.cpp or PEFT, and `.ci/language-models` runs them.

mod command;
mod common;
mod finetune;
mod gguf;
mod models;
mod refusals;
mod smol;
