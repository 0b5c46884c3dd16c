//! Conversations with a Llama-family model.

mod conversation;
mod generation;
mod prompter;
mod template;
mod text;
mod vocabulary;

pub use conversation::{Answer, Chat, Ending};
pub use prompter::Prompter;
pub use template::{Message, Role};
pub use text::Text;
pub use vocabulary::gguf_tokenizer;

/// The model that runs unless another is named.
pub const DEFAULT: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
