//! Tests of this program, each of which runs it on a folder of its own.
//!
//! The first line of a file in `cases/` may say `// Refused by:` or `// Not for:`, with compilers. All others must
//! accept it.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};
use tempfile::TempDir;

use crate::compiler::Compiler;
use crate::{INSTALLED, shader};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/compilers/cases");
const GOOD: &str = include_str!("cases/narrowed_bool_mended.wgsl");
const BAD_FOR_METAL: &str = include_str!("cases/narrowed_bool.wgsl");

type Outcome<T = ()> = Result<T, Failed>;

pub fn run() -> ExitCode {
    let cases = shader::find(CASES.as_ref()).expect("the cases are there").into_iter();
    let cases =
        cases.map(|path| Trial::test(path.file_name().unwrap().to_string_lossy().into_owned(), move || case(&path)));
    macro_rules! trials {
        ($($test:ident),*) => { [$(Trial::test(stringify!($test), $test)),*] };
    }
    let others = trials![
        odd_names_marks_and_line_ends_are_taken,
        only_the_bad_files_of_a_folder_are_named,
        a_folder_with_no_shaders_is_an_error,
        a_missing_compiler_fails,
        a_compiler_that_crashes_or_hangs_fails,
        a_quick_run_leaves_out_only_shaders_with_no_new_function
    ];
    libtest_mimic::run(&Arguments::default(), cases.chain(others).collect()).exit_code()
}

/// What a run printed.
struct Report(String);

impl Report {
    #[track_caller]
    fn of(folder: &Path, options: &[&OsStr], status: i32) -> Outcome<Self> {
        let output = Command::new(std::env::current_exe()?).args(options).arg(folder).output()?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{text}");
        Ok(Self(text))
    }

    #[track_caller]
    fn has(&self, text: &str) {
        assert!(self.0.contains(text), "`{text}` is not in:\n{}", self.0);
    }

    /// The compiler's row of the summary: accepted, refused, failed, not applicable, and left.
    #[track_caller]
    fn counts(&self, compiler: Compiler, want: [usize; 5]) {
        let rows = self.0.lines().filter_map(|line| line.strip_prefix(compiler.name())?.strip_prefix(' '));
        let counts: Vec<usize> = rows.flat_map(str::split_whitespace).filter_map(|count| count.parse().ok()).collect();
        assert_eq!(counts, want, "{} in:\n{}", compiler.name(), self.0);
    }
}

fn folder_of(files: &[(&[u8], &[u8])]) -> Outcome<TempDir> {
    let folder = tempfile::Builder::new().prefix("my shaders ").tempdir()?;
    for (name, bytes) in files {
        let path = folder.path().join(OsStr::from_bytes(name));
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, bytes)?;
    }
    Ok(folder)
}

/// The installed tools, less the programs of `bin/` unless `has_programs`. What a run keeps goes with this folder.
fn tools(has_programs: bool) -> Outcome<TempDir> {
    let folder = tempfile::tempdir()?;
    for name in ["hlsl.exe", "node_modules", "windows"].into_iter().chain(has_programs.then_some("bin")) {
        symlink(Path::new(INSTALLED).join(name), folder.path().join(name))?;
    }
    Ok(folder)
}

#[track_caller]
fn check(folder: &Path, tools: &TempDir, options: &[&str], status: i32) -> Outcome<Report> {
    let options: Vec<_> = options.iter().map(OsStr::new).chain(["--tools".as_ref(), tools.path().as_ref()]).collect();
    Report::of(folder, &options, status)
}

fn case(path: &Path) -> Outcome {
    let text = fs::read_to_string(path)?;
    let lists = |heading, compiler: Compiler| {
        let list = text.lines().next().and_then(|line| line.strip_prefix(heading));
        list.is_some_and(|list| list.split(", ").any(|name| name == compiler.name()))
    };
    let status = text.starts_with("// Refused by: ").into();
    let report = check(folder_of(&[(b"case.wgsl", text.as_bytes())])?.path(), &tools(true)?, &[], status)?;
    let entries = text.matches("@compute").count();
    for compiler in Compiler::ALL {
        if lists("// Refused by: ", compiler) {
            report.has(&format!("case.wgsl: refused by {}\n    ", compiler.name()));
            report.counts(compiler, [0, entries, 0, 0, 0]);
        } else if lists("// Not for: ", compiler) {
            report.counts(compiler, [0, 0, 0, entries, 0]);
        } else {
            report.counts(compiler, [entries, 0, 0, 0, 0]);
        }
    }
    Ok(())
}

fn odd_names_marks_and_line_ends_are_taken() -> Outcome {
    let from_windows = format!("\u{feff}{}", GOOD.replace('\n', "\r\n"));
    let (reserved, foreign) = (GOOD.replace("fn main", "fn float4"), GOOD.replace("fn main", "fn größe"));
    let folder = folder_of(&[
        (b"-a \"b\" 'c' $(d) *.wgsl", from_windows.as_bytes()),
        (b"line\nbreak \xff.WGSL", reserved.as_bytes()),
        ("folder.wgsl/着色器.wgsl".as_bytes(), foreign.as_bytes()),
        (b"notes.txt", b"not a shader"),
    ])?;
    check(folder.path(), &tools(true)?, &[], 0)?.has("15 passed, 0 failed");
    Ok(())
}

fn only_the_bad_files_of_a_folder_are_named() -> Outcome {
    let folder = folder_of(&[
        (b"a.wgsl", GOOD.as_bytes()),
        (b"b.wgsl", BAD_FOR_METAL.as_bytes()),
        (b"c.wgsl", GOOD.as_bytes()),
        (b"cut.wgsl", b"@compute @workgroup_size(1) fn main( {"),
        (b"empty.wgsl", b""),
        (b"mistyped.wgsl", b"@compute @workgroup_size(1) fn main() { let x: u32 = 1.5; }"),
        (b"utf16.wgsl", b"\xff\xfe@\0"),
    ])?;
    let report = check(folder.path(), &tools(true)?, &[], 1)?;
    ["cut", "empty", "mistyped", "utf16"].iter().for_each(|name| report.has(&format!("{name}.wgsl: refused by naga")));
    report.has("b.wgsl: refused by Metal stand-in");
    report.has("cannot be narrowed");
    report.has("14 passed, 5 failed");
    Ok(())
}

fn a_folder_with_no_shaders_is_an_error() -> Outcome {
    let (folder, tools) = (folder_of(&[(b"notes.txt", b"")])?, tools(true)?);
    check(folder.path(), &tools, &[], 2)?.has("has no .wgsl files");
    check(&folder.path().join("absent"), &tools, &[], 2)?.has("absent: No such file");
    check(&folder.path().join("notes.txt"), &tools, &[], 2)?.has("notes.txt: Not a directory");
    Ok(())
}

fn a_missing_compiler_fails() -> Outcome {
    let folder = folder_of(&[(b"a.wgsl", GOOD.as_bytes())])?;
    let report = check(folder.path(), &tools(false)?, &[], 1)?;
    report.has("bin/spirv-val is missing");
    Compiler::ALL.into_iter().for_each(|compiler| report.counts(compiler, [0, 0, 1, 0, 0]));

    // Wine is there, and has a d3dcompiler_47.dll of its own to fall back on.
    let without_dawn = tools(true)?;
    fs::remove_file(without_dawn.path().join("node_modules"))?;
    let report = check(folder.path(), &without_dawn, &[], 1)?;
    [Compiler::Fxc, Compiler::Dxc, Compiler::Tint]
        .into_iter()
        .for_each(|compiler| report.counts(compiler, [0, 0, 1, 0, 0]));
    Ok(())
}

fn a_compiler_that_crashes_or_hangs_fails() -> Outcome {
    let (folder, tools) = (folder_of(&[(b"a.wgsl", GOOD.as_bytes()), (b"b.wgsl", GOOD.as_bytes())])?, tools(false)?);
    fs::create_dir(tools.path().join("bin"))?;
    let crashes = "kill -KILL $$";
    for (program, script) in [("wine", "exit 0"), ("node", crashes), ("spirv-val", crashes), ("clang", "exec sleep 60")]
    {
        let path = tools.path().join("bin").join(program);
        fs::write(&path, format!("#!/bin/sh\n{script}\n"))?;
        fs::set_permissions(path, PermissionsExt::from_mode(0o755))?;
    }
    let report = check(folder.path(), &tools, &["--timeout", "2"], 1)?;
    report.has("bin/wine ended with no verdict");
    report.has("SIGKILL");
    report.has("bin/clang timed out");
    Compiler::ALL.into_iter().for_each(|compiler| report.counts(compiler, [0, 0, 2, 0, 0]));
    Ok(())
}

fn a_quick_run_leaves_out_only_shaders_with_no_new_function() -> Outcome {
    let with_more = include_str!("cases/array_alias.wgsl");
    let folder =
        folder_of(&[(b"a.wgsl", GOOD.as_bytes()), (b"b.wgsl", GOOD.as_bytes()), (b"c.wgsl", with_more.as_bytes())])?;
    let report = check(folder.path(), &tools(true)?, &["--quick"], 1)?;
    report.has("c.wgsl: refused by FXC");
    report.counts(Compiler::Fxc, [0, 1, 0, 0, 2]);
    report.counts(Compiler::Tint, [3, 0, 0, 0, 0]);
    Ok(())
}
