//! The tokenizer that a GGUF file describes.

use anyhow::{Context, Error, Result, bail, ensure};
use tokenizers::decoders::byte_fallback::ByteFallback;
use tokenizers::decoders::fuse::Fuse;
use tokenizers::decoders::strip::Strip;
use tokenizers::models::bpe::{BPE, Merges, Vocab};
use tokenizers::normalizers::{NFC, Prepend, Replace};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::split::{Split, SplitPattern};
use tokenizers::{AddedToken, SplitDelimiterBehavior, Tokenizer, decoders, normalizers, pre_tokenizers};
use wspore::io::GgufFile;

use crate::settings::Settings;

// The values of `token_type`.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const USER_DEFINED: i32 = 4;

/// Finding a SentencePiece token's merges takes the square of its length.
const LONGEST_PIECE: usize = 1024;

// A file only names its pre-tokenizer. These patterns cut text into the words within which tokens merge.
const GPT2: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|",
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const QWEN2: &str = concat!(
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);
const TEKKEN: &str = concat!(
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|",
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|",
    r"\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
);

/// The tokenizer of a file, which needs no chat template.
pub fn gguf_tokenizer(file: &GgufFile) -> Result<Tokenizer> {
    tokenizer(&mut Settings::from_gguf(file, "tokenizer.ggml.")).context("the file's tokenizer")
}

/// The tokenizer of the `settings` under `tokenizer.ggml.`.
pub fn tokenizer(settings: &mut Settings) -> Result<Tokenizer> {
    let model: String = settings.require("model")?;
    let tokens: Vec<String> = settings.require("tokens")?;
    let types = settings.take("token_type")?.unwrap_or_else(|| vec![NORMAL; tokens.len()]);
    ensure!(types.len() == tokens.len(), "there are {} types for {} tokens", types.len(), tokens.len());
    settings.allow_only("remove_extra_whitespaces", false)?;
    settings.refuse(&["precompiled_charsmap"])?;
    // Of two equal tokens, the first is the one to use.
    let vocabulary: Vocab = tokens.iter().enumerate().rev().map(|(id, token)| (token.clone(), id as u32)).collect();

    let mut tokenizer = match model.as_str() {
        "gpt2" => byte_level(vocabulary, settings)?,
        "llama" => sentence_piece(vocabulary, &tokens, &types, settings)?,
        other => bail!("the tokenizer model {other} is not supported, only gpt2 and llama"),
    };
    let whole = tokens.into_iter().zip(types).filter(|(_, kind)| [UNKNOWN, CONTROL, USER_DEFINED].contains(kind));
    let whole = whole.map(|(token, kind)| AddedToken::from(token, kind != USER_DEFINED).normalized(false));
    tokenizer.add_tokens(whole).map_err(Error::msg)?;
    Ok(tokenizer)
}

/// Byte-level BPE, as in GPT-2.
fn byte_level(vocabulary: Vocab, settings: &mut Settings) -> Result<Tokenizer> {
    settings.allow_only("add_space_prefix", false)?;
    let pre: String = settings.require("pre")?;
    // Those that come from tiktoken take a word that is in the vocabulary whole, whatever the merges would give.
    let (patterns, takes_whole_words): (&[&str], _) = match pre.as_str() {
        "gpt-2" => (&[GPT2], false),
        "smollm" | "starcoder" | "refact" => (&[r"\p{N}", GPT2], false),
        "llama-bpe" | "llama3" | "llama-v3" => (&[LLAMA3], true),
        "smaug-bpe" | "dbrx" => (&[LLAMA3], false),
        "qwen2" | "deepseek-r1-qwen" => (&[QWEN2], false),
        "tekken" => (&[TEKKEN], true),
        other => bail!("the pre-tokenizer {other} is not supported"),
    };
    let pair = |merge: &String| {
        let pair = merge.split_once(' ').filter(|(left, right)| vocabulary.contains_key(&format!("{left}{right}")));
        pair.map(|(left, right)| (left.into(), right.into()))
            .with_context(|| format!("the merge {merge:?} gives no token"))
    };
    let merges = settings.require::<Vec<String>>("merges")?.iter().map(pair).collect::<Result<Merges>>()?;
    let model = BPE::builder().vocab_and_merges(vocabulary, merges).ignore_merges(takes_whole_words);

    let bytes = ByteLevel::new(false, false, false);
    let mut steps = Vec::new();
    for &pattern in patterns {
        let split = Split::new(SplitPattern::Regex(pattern.into()), SplitDelimiterBehavior::Isolated, false);
        steps.push(split.map_err(Error::msg)?.into());
    }
    steps.push(bytes.into());
    let mut tokenizer = Tokenizer::new(model.build().map_err(Error::msg)?);
    tokenizer.with_normalizer((patterns == [QWEN2]).then_some(NFC)).map_err(Error::msg)?;
    tokenizer.with_pre_tokenizer(Some(pre_tokenizers::sequence::Sequence::new(steps))).with_decoder(Some(bytes));
    Ok(tokenizer)
}

/// SentencePiece's BPE, as in Llama 2. It has no list of merges: of all neighbours that make a token, those with the
/// highest score merge first.
fn sentence_piece(vocabulary: Vocab, tokens: &[String], types: &[i32], settings: &mut Settings) -> Result<Tokenizer> {
    let scores: Vec<f32> = settings.require("scores")?;
    ensure!(scores.len() == tokens.len(), "there are {} scores for {} tokens", scores.len(), tokens.len());
    ensure!(tokens.iter().all(|token| token.len() <= LONGEST_PIECE), "a token is longer than {LONGEST_PIECE} bytes");
    let mut ids: Vec<_> = (0..tokens.len()).filter(|&id| types[id] == NORMAL).collect();
    ids.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
    let cuts = ids.iter().flat_map(|&id| tokens[id].char_indices().skip(1).map(move |(at, _)| tokens[id].split_at(at)));
    let cuts = cuts.filter(|(left, right)| vocabulary.contains_key(*left) && vocabulary.contains_key(*right));
    let merges = cuts.map(|(left, right)| (left.into(), right.into())).collect();
    let mut model = BPE::builder().vocab_and_merges(vocabulary, merges).byte_fallback(true).fuse_unk(true);
    if let Some(unknown) = types.iter().position(|&kind| kind == UNKNOWN) {
        model = model.unk_token(tokens[unknown].clone());
    }

    let replace = |from: &str, to: &str| Replace::new(from, to).map_err(Error::msg);
    let mut encoding = vec![replace(" ", "▁")?.into()];
    let mut decoding = vec![replace("▁", " ")?.into(), ByteFallback::new().into(), Fuse::new().into()];
    if settings.take("add_space_prefix")?.unwrap_or(true) {
        encoding.push(Prepend::new("▁".into()).into());
        decoding.push(Strip::new(' ', 1, 0).into());
    }
    let mut tokenizer = Tokenizer::new(model.build().map_err(Error::msg)?);
    tokenizer.with_normalizer(Some(normalizers::Sequence::new(encoding))).map_err(Error::msg)?;
    tokenizer.with_decoder(Some(decoders::sequence::Sequence::new(decoding)));
    Ok(tokenizer)
}
