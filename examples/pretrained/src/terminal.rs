//! The `chat` command's input and output. It uses no `eprintln!`, which panics on a closed pipe.

use std::io::{self, BufRead, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use pretrained::chat::{Answer, Chat, Ending};

/// Answers each line of standard input.
pub fn converse(chat: &mut Chat, limit: usize) -> Result<()> {
    let is_typed = io::stdin().is_terminal();
    let invite = |text: &str| if is_typed { write!(io::stderr(), "{text}") } else { Ok(()) };
    invite("Type a message, or Ctrl-D to leave.\n> ")?;
    for (number, line) in (1..).zip(io::stdin().lock().split(b'\n')) {
        match answer_line(chat, &line?, limit).with_context(|| format!("line {number} of standard input")) {
            // Whoever types can try another message, and keeps the conversation.
            Err(error) if is_typed && !error.is::<io::Error>() => {
                writeln!(io::stderr(), "error: {}", error.root_cause())?
            }
            outcome => outcome?,
        }
        invite("> ")?;
    }
    Ok(invite("\n")?)
}

fn answer_line(chat: &mut Chat, line: &[u8], limit: usize) -> Result<()> {
    // Zero bytes are valid UTF-8, but mean UTF-16 or a binary file.
    let text = str::from_utf8(line).ok().filter(|text| !text.contains('\0')).context("the text is not UTF-8")?;
    let messages = text.trim_start_matches('\u{feff}').split('\r');
    messages.filter(|message| !message.trim().is_empty()).try_for_each(|message| answer(chat, message, limit))
}

/// Streams the answer to standard output, and then its figures to standard error.
pub fn answer(chat: &mut Chat, message: &str, limit: usize) -> Result<()> {
    let print = |text: &str| write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush());
    let Answer { tokens, ending, prompt, cached, times } = chat.answer(message, limit, print)?;
    print("\n")?;

    let rate = |tokens: usize, time: Duration| format!("{:.1} tokens/s", tokens as f64 / time.as_secs_f64());
    if let Some(&first) = times.first() {
        // The median leaves out the first tokens, for which shaders are built.
        let mut gaps: Vec<_> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort();
        let (reading, writing) = (rate(prompt - cached, first), rate(1, *gaps.get(gaps.len() / 2).unwrap_or(&first)));
        let count = tokens.len();
        writeln!(
            io::stderr(),
            "prompt: {prompt} tokens ({cached} cached), {reading}; answer: {count} tokens, {writing}"
        )?;
    }
    match ending {
        Ending::Complete => {}
        Ending::Limit => writeln!(io::stderr(), "note: the answer was cut at {limit} tokens; --tokens allows more")?,
        Ending::ContextFull => {
            writeln!(
                io::stderr(),
                "note: the answer was cut, because the context of {} tokens is full",
                chat.model().context()
            )?;
        }
    }
    Ok(())
}
