//! Llama-family models, GPT-2, ResNet and BERT on wspore, with weights from Hugging Face or from a folder.

pub mod bert;
pub mod chat;
pub mod finetune;
pub mod gpt2;
mod heads;
pub mod llama;
pub mod photo;
pub mod resnet;
mod settings;
pub mod source;

use heads::{merge_heads, split_heads};
