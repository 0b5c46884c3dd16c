//! Runs the programs that `check` installs, and reads their verdicts.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::compiler::Compiler;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compilers");

#[derive(Clone, Debug)]
pub enum Verdict {
    /// With the seconds that it took, if the compiler tells.
    Accepted(Option<f64>),
    Refused(String),
    /// The compiler is missing, crashed or hung.
    Failed(String),
}

/// A translated shader.
pub struct Input {
    /// In [`Tools::work`].
    pub file: String,
    pub entry: String,
    pub is_cooperative: bool,
}

pub struct Tools {
    /// What `check` installed.
    pub folder: PathBuf,
    /// Where the programs run.
    pub work: PathBuf,
    /// How long a program may stay silent.
    pub timeout: Duration,
    /// Whether FXC and DXC get the flags of a debug build.
    pub is_debug: bool,
}

impl Tools {
    /// A verdict for each input.
    pub fn compile(&self, compiler: Compiler, inputs: &[Input]) -> Vec<Verdict> {
        match compiler {
            Compiler::Fxc => self.in_turn(inputs, |inputs| self.hlsl("fxc", "d3dcompiler_47.dll", inputs)),
            Compiler::Dxc => self.in_turn(inputs, |inputs| self.hlsl("dxc", "dxcompiler.dll", inputs)),
            Compiler::Tint => self.in_turn(inputs, |inputs| self.tint(inputs)),
            Compiler::SpirvVal => inputs.iter().map(|input| self.spirv_val(input)).collect(),
            Compiler::Metal => self.metal(inputs),
        }
    }

    fn command(&self, program: &str) -> Command {
        let link = self.folder.join("bin").join(program);
        // Wine looks for its other parts beside the path that it was started by.
        let mut command = Command::new(fs::read_link(&link).unwrap_or(link));
        command.current_dir(&self.work).stdin(Stdio::null());
        command
    }

    fn hlsl(&self, compiler: &str, dll: &str, inputs: &[Input]) -> Command {
        let mut command = self.command("wine");
        // Wine has a d3dcompiler_47 of its own, which must not stand in for Microsoft's, and a debugger that waits.
        command.env("WINEDLLOVERRIDES", "d3dcompiler_47=n;mscoree,mshtml,winedbg.exe,winemenubuilder.exe=");
        command.env("WINEPREFIX", self.folder.join("windows")).env("WINEDEBUG", "-all").env("LC_ALL", "C.UTF-8");
        command.arg(self.folder.join("hlsl.exe")).arg(compiler);
        command.arg(self.folder.join("node_modules/webgpu/dist/win32-x64").join(dll));
        command.arg(if self.is_debug { "debug" } else { "release" });
        command.args(inputs.iter().flat_map(|input| [&input.file, &input.entry]));
        command
    }

    fn tint(&self, inputs: &[Input]) -> Command {
        let mut command = self.command("node");
        command.arg(Path::new(HERE).join("tint.mjs")).arg(self.folder.join("node_modules/webgpu"));
        command.args(inputs.iter().map(|input| &input.file));
        command
    }

    fn spirv_val(&self, input: &Input) -> Verdict {
        // Debian's predates cooperative matrices. Newer ones refuse, under Vulkan's rules, the strides that naga gives
        // to arrays outside buffers (VUID-StandaloneSpirv-None-10684), so that one applies only SPIR-V's own.
        let (program, rules) =
            if input.is_cooperative { ("spirv-val-cooperative", "spv1.5") } else { ("spirv-val", "vulkan1.2") };
        self.by_status(self.command(program).args(["--target-env", rules, &input.file]))
    }

    /// Compiles all the inputs as one unit, which shares the header's templates, and bisects it on a refusal.
    fn metal(&self, inputs: &[Input]) -> Vec<Verdict> {
        let Some(first) = inputs.first() else { return Vec::new() };
        let unit = format!("{}.cpp", first.file);
        let parts = inputs.iter().enumerate();
        let parts = parts.map(|(at, input)| format!("namespace shader{at} {{\n#include \"{}\"\n}}\n", input.file));
        let mut command = self.command("clang");
        command.args(["-std=c++17", "-fsyntax-only", "-w", "-ferror-limit=3", "-fno-show-column"]);
        // MSL has no double.
        command.args(["-Xclang", "-cl-single-precision-constant"]);
        command.arg("-include").arg(Path::new(HERE).join("metal_stdlib.h")).arg(&unit);
        let written = fs::write(self.work.join(&unit), parts.collect::<String>());
        let verdict =
            written.map_or_else(|error| Verdict::Failed(error.to_string()), |()| self.by_status(&mut command));
        fs::remove_file(self.work.join(unit)).ok();
        match verdict {
            Verdict::Refused(_) if inputs.len() > 1 => {
                inputs.chunks(inputs.len().div_ceil(2)).flat_map(|half| self.metal(half)).collect()
            }
            verdict => vec![verdict; inputs.len()],
        }
    }

    /// For a program that exits with 1 on a refusal.
    fn by_status(&self, command: &mut Command) -> Verdict {
        let (output, ending) = self.run(command);
        match ending {
            Ok(status) if status.success() => Verdict::Accepted(None),
            Ok(status) if status.code() == Some(1) => Verdict::Refused(output),
            ending => failure(command, &ending, &output),
        }
    }

    /// For a program that prints a verdict on each input in turn. If it stops early, the next input takes the blame,
    /// and a new process takes the rest.
    fn in_turn(&self, inputs: &[Input], command: impl Fn(&[Input]) -> Command) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        while verdicts.len() < inputs.len() {
            let mut command = command(&inputs[verdicts.len()..]);
            let (output, ending) = self.run(&mut command);
            let mut message = String::new();
            for line in output.lines() {
                match line.split_once(' ').and_then(|(word, seconds)| Some((word, seconds.parse().ok()?))) {
                    Some(("@accepted", seconds)) => verdicts.push(Verdict::Accepted(Some(seconds))),
                    Some(("@refused", _)) => verdicts.push(Verdict::Refused(message.clone())),
                    _ => {
                        message.extend([line, "\n"]);
                        continue;
                    }
                }
                message.clear();
            }
            if verdicts.len() < inputs.len() {
                verdicts.push(failure(&command, &ending, &message));
            }
        }
        verdicts
    }

    /// What `command` printed, and how it ended. It prints to a file, since Wine's servers would hold a pipe open.
    fn run(&self, command: &mut Command) -> (String, io::Result<ExitStatus>) {
        let mut output = Vec::new();
        let ending = tempfile::tempfile_in(&self.work).and_then(|mut log| {
            let ending = self.watch(command, &log);
            log.rewind()?;
            log.read_to_end(&mut output)?;
            ending
        });
        (String::from_utf8_lossy(&output).into(), ending)
    }

    fn watch(&self, command: &mut Command, log: &File) -> io::Result<ExitStatus> {
        let mut child = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
        let (mut length, mut heard) = (0, Instant::now());
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            let now = log.metadata()?.len();
            if now > length {
                (length, heard) = (now, Instant::now());
            } else if heard.elapsed() > self.timeout {
                child.kill()?;
                child.wait()?;
                return Err(io::Error::other(format!("timed out after {:?}", self.timeout)));
            }
            // Short runs are noticed at once, and long ones cost few wake-ups.
            std::thread::sleep((heard.elapsed() / 16).clamp(Duration::from_micros(500), Duration::from_millis(50)));
        }
    }
}

fn failure(command: &Command, ending: &io::Result<ExitStatus>, output: &str) -> Verdict {
    let how = match ending {
        Ok(status) => format!("ended with no verdict ({status})"),
        Err(error) if error.kind() == io::ErrorKind::NotFound => "is missing".into(),
        Err(error) => error.to_string(),
    };
    Verdict::Failed(format!("{} {how}\n{output}", command.get_program().display()))
}
