//! Chat templates, in the Jinja environment that transformers gives them.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Context, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, Error, ErrorKind, Value, context};
use minijinja_contrib::pycompat;
use regex::Regex;
use serde::Serialize;
use serde_json::Serializer;
use serde_json::ser::{Formatter, PrettyFormatter};

const NAME: &str = "chat template";

/// A template comes with the model and may loop for ever. Real ones take some hundred steps for a message.
const FUEL: u64 = 50_000_000;

/// Who speaks.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
}

/// One turn of a conversation.
#[derive(Serialize)]
pub struct Message {
    pub role: Role,
    pub content: String,
}

pub struct Template(Environment<'static>);

impl Template {
    /// `tokens` are the variables such as `bos_token`.
    pub fn new(text: &str, tokens: BTreeMap<&'static str, String>) -> Result<Self> {
        let mut jinja = Environment::new();
        jinja.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        jinja.set_fuel(Some(FUEL));
        jinja.set_unknown_method_callback(pycompat::unknown_method_callback);
        jinja.add_function("raise_exception", |message: String| Err::<Value, _>(failure(message)));
        jinja.add_function("strftime_now", |format: &str| {
            jiff::fmt::strtime::format(format, &jiff::ZonedDateTime::now()).map_err(failure)
        });
        jinja.add_filter("tojson", to_json);
        // minijinja iterates over `none`, and Python does not.
        jinja.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
        for (name, token) in tokens {
            jinja.add_global(name, token);
        }
        // Python's Jinja reads every line end as a line feed.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        // transformers' `generation` block marks an answer for training, and renders as a plain scope.
        let text = Regex::new(r"(\{%[-+]?\s*(?:end)?)generation\b")?.replace_all(&text, "${1}with").into_owned();
        jinja.add_template_owned(NAME, text).context("the chat template cannot be read")?;
        Ok(Self(jinja))
    }

    /// The text that the model continues with its answer.
    pub fn render(&self, messages: &[Message]) -> Result<String> {
        let variables =
            context! { messages => Serde(messages), add_generation_prompt => true, tools => (), documents => () };
        self.0.get_template(NAME)?.render(variables).context("the chat template failed")
    }
}

fn failure(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// Python's `json.dumps`. Jinja's own filter escapes for HTML, and transformers replaces it too.
fn to_json(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<u8>>("indent")?.map(|width| vec![b' '; width.into()]);
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Err(failure("tojson does not support ensure_ascii"));
    }
    options.assert_all_used()?;
    let mut json = Vec::new();
    let written = match &indent {
        Some(indent) => {
            value.serialize(&mut Serializer::with_formatter(&mut json, PrettyFormatter::with_indent(indent)))
        }
        None => value.serialize(&mut Serializer::with_formatter(&mut json, Spaced)),
    };
    written.map_err(failure)?;
    String::from_utf8(json).map_err(failure)
}

/// JSON on one line, with a space after each comma and colon.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: io::Write + ?Sized>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: io::Write + ?Sized>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(b": ")
    }
}
