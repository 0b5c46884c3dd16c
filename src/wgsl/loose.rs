//! Makes a shader's `f32` arithmetic as loose as WGSL lets a GPU make it, so that an exact software adapter shows what
//! depends on exactness. Each operation becomes a call of a stand-in, which:
//!
//! - flushes subnormal operands and results to zero;
//! - divides by multiplying with a reciprocal, and takes a root as the reciprocal of the inverse root;
//! - rounds the product inside `fma`;
//! - regroups `(a ± b) ± c` from the right.

use naga::common::wgsl::{TryToWgsl, TypeContext};
use naga::valid::FunctionInfo;
use naga::{BinaryOperator, Block, Expression, Function, Handle, MathFunction, Module, Range, Scalar, Statement};
use rustc_hash::FxHashMap;

use super::user::{validate, write};
use crate::error::Result;

/// What replaces one expression.
struct StandIn {
    /// A function's text, from the parenthesis after its name.
    text: String,
    arguments: Vec<Handle<Expression>>,
}

type StandIns = FxHashMap<Handle<Expression>, StandIn>;

pub(crate) fn loosen(wgsl: &str) -> Result<String> {
    // naga cannot add a function ahead of its callers, so a first reading finds out which to put in the text.
    let (_, found) = read(wgsl)?;
    let mut texts: Vec<_> = found.iter().flat_map(StandIns::values).map(|stand_in| &stand_in.text).collect();
    texts.sort();
    texts.dedup();
    let (directives, rest): (Vec<_>, Vec<_>) = wgsl.lines().partition(|line| line.starts_with("enable "));
    let helpers = ["", "vec2", "vec3", "vec4"].map(flush_function).into_iter();
    let helpers = helpers.chain(texts.iter().enumerate().map(|(number, text)| format!("fn {PREFIX}{number}{text}")));
    let (mut module, found) = read(&(directives.join("\n") + &helpers.collect::<String>() + &rest.join("\n")))?;

    let is_helper = |function: &Function| function.name.as_ref().is_some_and(|name| name.starts_with(PREFIX));
    let handles: FxHashMap<_, _> = module.functions.iter().map(|(handle, own)| (own.name.clone(), handle)).collect();
    let callee = |stand_in: &StandIn| {
        let number = texts.binary_search(&&stand_in.text).ok()?;
        handles.get(&Some(format!("{PREFIX}{number}"))).copied()
    };
    let functions = module.functions.iter_mut().map(|(_, function)| function);
    let functions = functions.chain(module.entry_points.iter_mut().map(|entry| &mut entry.function));
    for (function, stand_ins) in functions.zip(&found).filter(|(function, _)| !is_helper(function)) {
        let Function { body, expressions, .. } = function;
        replace_emitted(body, &mut |result| {
            let stand_in = stand_ins.get(&result)?;
            let function = callee(stand_in)?;
            expressions[result] = Expression::CallResult(function);
            Some(Statement::Call { function, arguments: stand_in.arguments.clone(), result: Some(result) })
        });
    }
    write(&module)
}

/// Of every function that is added.
const PREFIX: &str = "wspore_loose_";

/// The module, and the stand-ins of each of its functions and then of each entry point.
fn read(wgsl: &str) -> Result<(Module, Vec<StandIns>)> {
    let (module, info) = validate(wgsl)?;
    let functions = module.functions.iter().map(|(handle, function)| (function, &info[handle]));
    let entries = module.entry_points.iter().enumerate().map(|(at, entry)| (&entry.function, info.get_entry_point(at)));
    let found = functions.chain(entries).map(|(function, info)| {
        let typed = TypedFunction { module: &module, function, info };
        function.expressions.iter().filter_map(|(handle, _)| Some((handle, typed.stand_in(handle)?))).collect()
    });
    let found = found.collect();
    Ok((module, found))
}

/// `vector` is empty for a scalar.
fn flush_function(vector: &str) -> String {
    let [float, word] = ["f32", "u32"].map(|ty| if vector.is_empty() { ty.into() } else { format!("{vector}<{ty}>") });
    format!(
        "fn {PREFIX}flush{vector}(x: {float}) -> {float} {{
    let bits = bitcast<{word}>(x);
    return bitcast<{float}>(select(bits, bits & {word}(0x80000000u), (bits << {word}(1u)) < {word}(1u << 24u)));
}}
"
    )
}

/// Puts the statement that `replacement` gives for an expression where that expression was evaluated.
fn replace_emitted(block: &mut Block, replacement: &mut impl FnMut(Handle<Expression>) -> Option<Statement>) {
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        let inner = match &mut statement {
            Statement::Emit(range) => {
                for one in range.clone() {
                    block.push(replacement(one).unwrap_or(Statement::Emit(Range::new_from_bounds(one, one))), span);
                }
                continue;
            }
            Statement::Block(inner) => vec![inner],
            Statement::If { accept, reject, .. } => vec![accept, reject],
            Statement::Loop { body, continuing, .. } => vec![body, continuing],
            Statement::Switch { cases, .. } => cases.iter_mut().map(|case| &mut case.body).collect(),
            _ => Vec::new(),
        };
        inner.into_iter().for_each(|inner| replace_emitted(inner, replacement));
        block.push(statement, span);
    }
}

struct TypedFunction<'a> {
    module: &'a Module,
    function: &'a Function,
    info: &'a FunctionInfo,
}

impl TypedFunction<'_> {
    fn stand_in(&self, result: Handle<Expression>) -> Option<StandIn> {
        use BinaryOperator::{Add, Divide, Subtract};
        let symbol = naga::back::binary_operation_str;
        // The body knows the arguments as x0, x1 and so on.
        let (arguments, body) = match self.function.expressions[result] {
            Expression::Binary { op: Divide, left, right } => {
                (vec![left, right], format!("x0 * {}", self.flushed(right, "1.0 / x1")))
            }
            Expression::Binary { op, left, right } => match (&self.function.expressions[left], op) {
                (&Expression::Binary { op: first @ (Add | Subtract), left: a, right: b }, Add | Subtract) => {
                    let inner = self.flushed(result, if first == op { "x1 + x2" } else { "x1 - x2" });
                    (vec![a, b, right], format!("x0 {} {inner}", symbol(first)))
                }
                _ => (vec![left, right], format!("x0 {} x1", symbol(op))),
            },
            Expression::Math { fun, arg, arg1, arg2, arg3 } => {
                let arguments: Vec<_> = [Some(arg), arg1, arg2, arg3].into_iter().flatten().collect();
                let body = match fun {
                    MathFunction::Sqrt => format!("1.0 / {}", self.flushed(result, "inverseSqrt(x0)")),
                    MathFunction::Fma => format!("{} + x2", self.flushed(result, "x0 * x1")),
                    _ => format!("{}({})", fun.try_to_wgsl()?, ["x0", "x1", "x2", "x3"][..arguments.len()].join(", ")),
                };
                (arguments, body)
            }
            _ => return None,
        };
        let shape =
            |value: Handle<Expression>| self.info[value].ty.inner_with(&self.module.types).vector_size_and_scalar();
        shape(result).and(shape(arguments[0])).filter(|&(_, scalar)| scalar == Scalar::F32)?;
        let (mut parameters, mut loads) = (String::new(), String::new());
        for (number, &argument) in arguments.iter().enumerate() {
            parameters += &format!("a{number}: {}, ", self.type_of(argument));
            loads += &format!("let x{number} = {}; ", self.flushed(argument, &format!("a{number}")));
        }
        let text = format!(
            "({parameters}) -> {} {{ {loads}return {}; }}\n",
            self.type_of(result),
            self.flushed(result, &body)
        );
        Some(StandIn { text, arguments })
    }

    fn type_of(&self, value: Handle<Expression>) -> String {
        self.module.to_ctx().type_resolution_to_string(&self.info[value].ty)
    }

    /// `text`, whose type is that of `like`, with its subnormals made zero.
    fn flushed(&self, like: Handle<Expression>, text: &str) -> String {
        match self.type_of(like).as_str() {
            "f32" => format!("{PREFIX}flush({text})"),
            ty @ ("vec2<f32>" | "vec3<f32>" | "vec4<f32>") => format!("{PREFIX}flush{}({text})", &ty[..4]),
            _ => format!("({text})"),
        }
    }
}
