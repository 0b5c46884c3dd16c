//! From messages to tokens, with a model's own template and tokenizer.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, ensure};
use serde_json::Value;
use tokenizers::{Model, OffsetType, PreTokenizer, Tokenizer};
use wspore::io::GgufFile;

use super::template::{Message, Template};
use super::vocabulary;
use crate::settings::Settings;
use crate::source::Source;

/// The variables of a template that hold a token, each with its key in GGUF.
const NAMED_TOKENS: [(&str, &str); 4] = [
    ("bos_token", "bos_token_id"),
    ("eos_token", "eos_token_id"),
    ("unk_token", "unknown_token_id"),
    ("pad_token", "padding_token_id"),
];

/// A GGUF file may give only one token that ends an answer, so llama.cpp knows the others by their text.
const GGUF_STOPS: [&str; 5] = ["<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>"];

/// A noncharacter, which Unicode keeps for a program's own use. It is put inside each special token that a message
/// spells out, and taken out once the template's have been found. So a message cannot end its own turn.
const BREAK: char = '\u{fdd0}';

/// A model's tokenizer and chat template.
pub struct Prompter {
    /// Turns tokens back into text.
    pub tokenizer: Tokenizer,
    template: Template,
    /// The text of each special token.
    specials: Vec<String>,
    /// The token that every sequence starts with, whether or not the template writes it.
    start: Option<u32>,
    /// The tokens that end an answer.
    pub(super) stops: Vec<u32>,
}

impl Prompter {
    /// From tokenizer.json, tokenizer_config.json and chat_template.jinja.
    pub fn load(source: &Source) -> Result<Self> {
        let tokenizer = source.tokenizer()?;
        let config: Value = source.optional_json("tokenizer_config.json")?.unwrap_or_default();
        let older: Value = source.optional_json("special_tokens_map.json")?.unwrap_or_default();
        let text = |token: &Value| token.as_str().or(token["content"].as_str()).map(String::from);
        let named = |(name, _)| Some((name, text(&config[name]).or_else(|| text(&older[name]))?));
        let tokens: BTreeMap<_, _> = NAMED_TOKENS.into_iter().filter_map(named).collect();
        let stops = tokens.get("eos_token").and_then(|token| tokenizer.token_to_id(token)).into_iter().collect();

        let inline = match &config["chat_template"] {
            Value::Array(all) => all.iter().find(|one| one["name"] == "default").and_then(|one| text(&one["template"])),
            only => text(only),
        };
        let template = source.optional_text("chat_template.jinja")?.or(inline);
        let template =
            template.with_context(|| format!("{source} has no chat template; use a model tuned for chat"))?;
        Ok(Self::new(tokenizer, Template::new(&template, tokens)?, None, stops))
    }

    /// From the metadata of a GGUF file.
    pub fn from_gguf(file: &GgufFile) -> Result<Self> {
        let mut settings = Settings::from_gguf(file, "tokenizer.ggml.");
        let tokenizer = vocabulary::tokenizer(&mut settings).context("the file's tokenizer")?;
        let mut tokens = BTreeMap::new();
        for (name, key) in NAMED_TOKENS {
            if let Some(id) = settings.take(key)? {
                tokens.insert(name, tokenizer.id_to_token(id).with_context(|| format!("{key} {id} is no token"))?);
            }
        }
        let id = |name| tokenizer.token_to_id(tokens.get(name)?);
        let start = if settings.take("add_bos_token")? == Some(true) { id("bos_token") } else { None };
        let listed = [id("eos_token"), settings.take("eot_token_id")?, settings.take("eom_token_id")?];
        let stops = listed.into_iter().chain(GGUF_STOPS.map(|token| tokenizer.token_to_id(token))).flatten().collect();

        let template = file.metadata("tokenizer.chat_template").and_then(|template| template.as_str());
        let template = template.context("the file has no chat template; use a model tuned for chat")?;
        Ok(Self::new(tokenizer, Template::new(template, tokens)?, start, stops))
    }

    fn new(tokenizer: Tokenizer, template: Template, start: Option<u32>, stops: Vec<u32>) -> Self {
        let specials = tokenizer.get_added_tokens_decoder().into_values().filter(|token| token.special);
        Self { specials: specials.map(|token| token.content).collect(), tokenizer, template, start, stops }
    }

    /// The tokens that the model continues with its answer to `messages`.
    pub fn prompt(&self, messages: &[Message]) -> Result<Vec<u32>> {
        let plain = |message: &Message| Message { role: message.role, content: self.break_specials(&message.content) };
        let text = self.template.render(&messages.iter().map(plain).collect::<Vec<_>>())?;
        let mut tokens = self.encode(&text).map_err(Error::msg)?;
        ensure!(!tokens.is_empty(), "the chat template gives no text");
        if let Some(start) = self.start.filter(|&start| start != tokens[0]) {
            tokens.insert(0, start);
        }
        Ok(tokens)
    }

    fn break_specials(&self, text: &str) -> String {
        self.specials.iter().fold(text.into(), |text, special| {
            let (first, rest) = special.split_at(special.ceil_char_boundary(1));
            text.replace(special, &format!("{first}{BREAK}{rest}"))
        })
    }

    /// The steps of `Tokenizer::encode`, with the breaks removed after the first.
    fn encode(&self, text: &str) -> tokenizers::Result<Vec<u32>> {
        let tokenizer = &self.tokenizer;
        let mut parts = tokenizer.get_added_vocabulary().extract_and_normalize(tokenizer.get_normalizer(), text);
        parts.normalize(|part| part.replace(BREAK, ""))?;
        if let Some(pre_tokenizer) = tokenizer.get_pre_tokenizer() {
            pre_tokenizer.pre_tokenize(&mut parts)?;
        }
        parts.tokenize(|word| tokenizer.get_model().tokenize(word.get()))?;
        Ok(parts.into_encoding(None, 0, OffsetType::None)?.get_ids().to_vec())
    }
}
