"""Writes the GGUF files that tests/chat/gguf.rs reads, other than SmolLM2's, into a folder.

Needs what to_gguf.py does, and sentencepiece and tokenizers.
"""

import argparse
import io
import json
from pathlib import Path

import gguf
import sentencepiece
import tokenizers
from to_gguf import add_byte_level_tokenizer, convert, save

TESTS = Path(__file__).parent / "../tests"
# Nothing but the message, so that the prompt is the text itself.
TEMPLATE = "{{ messages[0].content }}"
TEXTS = (TESTS / "texts.txt").read_text(encoding="utf-8").split("\n---\n")
CORPUS = (TESTS / "../../../LICENSE-APACHE").read_text(encoding="utf-8").splitlines() + TEXTS * 20


def vocabulary_only(path: Path) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_chat_template(TEMPLATE)
    return writer


def write_sentence_piece(path: Path) -> None:
    """A vocabulary trained as Llama 2's was."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe",
        vocab_size=1200,
        byte_fallback=True,
        split_digits=True,
        character_coverage=0.99,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    kinds = {"UNKNOWN": pieces.is_unknown, "CONTROL": pieces.is_control, "BYTE": pieces.is_byte}
    ids = range(pieces.vocab_size())
    writer = vocabulary_only(path)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([pieces.id_to_piece(i) for i in ids])
    writer.add_token_scores([pieces.get_score(i) for i in ids])
    writer.add_token_types([gguf.TokenType[next((k for k in kinds if kinds[k](i)), "NORMAL")] for i in ids])
    writer.add_bos_token_id(pieces.bos_id())
    writer.add_eos_token_id(pieces.eos_id())
    writer.add_add_bos_token(True)
    save(writer)


def write_byte_level(folder: Path, pres: list[str]) -> None:
    """One vocabulary under each pre-tokenizer. Its tokens cross words, so a cut in the wrong place changes them."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1500,
        max_token_length=8,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<s>", "</s>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    for pre in pres:
        writer = vocabulary_only(folder / f"vocabulary-{pre}.gguf")
        add_byte_level_tokenizer(writer, json.loads(tokenizer.to_str()), pre)
        writer.add_bos_token_id(0)
        writer.add_eos_token_id(1)
        save(writer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    write_sentence_piece(folder / "vocabulary-sentencepiece.gguf")
    write_byte_level(folder, ["gpt-2", "smollm", "llama-bpe", "dbrx", "qwen2", "tekken"])
    for model in (TESTS / "llamas").glob("*/config.json"):
        convert(model.parent, folder / f"{model.parent.name}.gguf", None)


if __name__ == "__main__":
    main()
