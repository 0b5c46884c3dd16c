//! Puts shaders through the compilers that users have. Run it as `tests/compilers/check`, which installs them.

mod catalogue;
mod compiler;
mod cover;
mod parallel;
mod realistic;
mod report;
mod self_test;
mod shader;
mod tools;
mod translate;

// The property tests' table, whose calls the catalogue makes without checking their results.
#[expect(dead_code)]
#[path = "../common/mod.rs"]
mod common;
#[path = "../properties/draw.rs"]
mod draw;
#[expect(dead_code)]
#[path = "../properties/rows/mod.rs"]
mod rows;
#[path = "../properties/shaders.rs"]
mod sources;

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;

use crate::compiler::Compiler;
use crate::report::{Tally, print_problem};
use crate::shader::{Shader, cooperative_sides};
use crate::tools::{Input, Tools, Verdict};

const INSTALLED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/compilers");

/// Puts WGSL compute shaders through FXC, DXC, Tint, spirv-val and a stand-in for Metal's compiler.
///
/// Exits with 1 if one refuses a shader or fails to run, and with 2 if there is nothing to check.
#[derive(Parser)]
#[command(name = "check", bin_name = "tests/compilers/check")]
struct Options {
    /// Checks the .wgsl files in this folder and below it, and not the variants that the crate assembles
    folder: Option<PathBuf>,
    /// Gives FXC and DXC only enough shaders to reach every function
    #[arg(long)]
    quick: bool,
    /// Gives FXC and DXC the flags of a debug build, which skip optimisation
    #[arg(long)]
    debug: bool,
    /// How long a compiler may take before it counts as failed
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u64,
    /// Tests this program, on the shaders in tests/compilers/cases
    #[arg(long, conflicts_with_all = ["folder", "quick", "debug"])]
    self_test: bool,
    /// Where the compilers are installed
    #[arg(long, hide = true, default_value = INSTALLED)]
    tools: PathBuf,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if options.self_test {
        return self_test::run();
    }
    match check(&options) {
        Ok(is_well) => u8::from(!is_well).into(),
        Err(error) => {
            eprintln!("error: {error}");
            2.into()
        }
    }
}

fn check(options: &Options) -> Result<bool, Box<dyn Error>> {
    let assembled = options.tools.join("shaders");
    if options.folder.is_none() {
        catalogue::write(&assembled)?;
    }
    let files = shader::find(options.folder.as_ref().unwrap_or(&assembled))?;

    let (mut shaders, mut unread) = (Vec::new(), 0);
    for (file, read) in files.iter().zip(parallel::map(&files, |file| parallel::catch(|| Shader::read(file)))) {
        match read {
            Ok(entries) => shaders.extend(entries),
            Err(message) => {
                print_problem(&file.display().to_string(), "refused by naga", &message, None);
                unread += 1;
            }
        }
    }

    let mut work = tempfile::Builder::new().prefix("run-").tempdir_in(&options.tools)?;
    let tools = Tools {
        folder: options.tools.clone(),
        work: work.path().into(),
        timeout: Duration::from_secs(options.timeout),
        is_debug: options.debug,
    };
    // The quick compilers go first, so that most refusals show early.
    let tallies = Compiler::ALL.iter().rev().map(|&compiler| try_all(compiler, &shaders, &tools, options.quick));
    let tallies: Vec<_> = tallies.collect();
    work.disable_cleanup(tools.work.read_dir()?.next().is_some());
    Ok(report::summarize(files.len(), unread, &tallies))
}

fn try_all<'a>(compiler: Compiler, shaders: &'a [Shader], tools: &Tools, is_quick: bool) -> Tally<'a> {
    let start = Instant::now();
    let applicable: Vec<_> = shaders.iter().filter(|shader| shader.compilers.contains(&compiler)).collect();
    let given =
        if is_quick && compiler.is_slow() { cover::reach_every_function(&applicable) } else { applicable.clone() };
    eprintln!("{}: {} shaders", compiler.name(), given.len());
    let numbered: Vec<_> = given.into_iter().enumerate().collect();
    let batches: Vec<_> = numbered.chunks(compiler.batch_size()).collect();
    Tally {
        compiler,
        verdicts: parallel::map(&batches, |batch| try_batch(compiler, batch, tools)).concat(),
        not_applicable: shaders.len() - applicable.len(),
        left: applicable.len() - numbered.len(),
        time: start.elapsed(),
    }
}

/// Translates and compiles numbered shaders, and prints their problems. Only a refused translation is kept.
fn try_batch<'a>(compiler: Compiler, batch: &[(usize, &'a Shader)], tools: &Tools) -> Vec<(&'a Shader, Verdict)> {
    let name = compiler.name();
    let (mut verdicts, mut translated, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
    for &(number, shader) in batch {
        match parallel::catch(|| write_input(compiler, shader, number, &tools.work)) {
            Ok(input) => {
                translated.push(shader);
                inputs.push(input);
            }
            Err(message) => {
                print_problem(&shader.label, &format!("refused by naga, on its way to {name}"), &message, None);
                verdicts.push((shader, Verdict::Refused(message)));
            }
        }
    }
    for ((shader, input), verdict) in translated.into_iter().zip(&inputs).zip(tools.compile(compiler, &inputs)) {
        let file = tools.work.join(&input.file);
        match &verdict {
            Verdict::Accepted(_) => {}
            Verdict::Refused(why) => print_problem(&shader.label, &format!("refused by {name}"), why, Some(&file)),
            Verdict::Failed(why) => print_problem(&shader.label, &format!("{name} failed"), why, None),
        }
        if !matches!(verdict, Verdict::Refused(_)) {
            fs::remove_file(file).ok();
        }
        verdicts.push((shader, verdict));
    }
    verdicts
}

/// The file is named by `number`, so that no compiler meets an odd name.
fn write_input(compiler: Compiler, shader: &Shader, number: usize, folder: &Path) -> Result<Input, String> {
    let translation = compiler.translate(shader).map_err(|error| translate::causes(&*error))?;
    let file = format!("{number}.{}", compiler.ending());
    fs::write(folder.join(&file), translation.bytes).map_err(|error| format!("{file}: {error}"))?;
    Ok(Input { file, entry: translation.entry, is_cooperative: cooperative_sides(&shader.module).next().is_some() })
}
