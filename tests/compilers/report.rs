//! What is printed: each refusal as it comes, and a summary.

use std::path::Path;
use std::time::Duration;

use crate::compiler::Compiler;
use crate::shader::Shader;
use crate::tools::Verdict;

/// A compiler goes on for pages after its first error.
const MOST_LINES: usize = 12;
const SLOWEST: usize = 8;

pub fn print_problem(label: &str, problem: &str, message: &str, translation: Option<&Path>) {
    let lines: Vec<_> = message.lines().filter(|line| !line.trim().is_empty()).collect();
    // FXC lists its warnings first.
    let (warnings, errors): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line.contains(": warning X"));
    let mut text = format!("{label}: {problem}\n");
    text.extend(errors.into_iter().chain(warnings).take(MOST_LINES).map(|line| format!("    {line:.300}\n")));
    text.extend(translation.map(|path| format!("    (its input is kept as {})\n", path.display())));
    println!("{text}");
}

/// How one compiler did.
pub struct Tally<'a> {
    pub compiler: Compiler,
    pub verdicts: Vec<(&'a Shader, Verdict)>,
    /// Shaders with features that never reach this compiler.
    pub not_applicable: usize,
    /// Shaders that a quick run leaves to a full one.
    pub left: usize,
    pub time: Duration,
}

impl Tally<'_> {
    fn count(&self, is_counted: impl Fn(&Verdict) -> bool) -> usize {
        self.verdicts.iter().filter(|(_, verdict)| is_counted(verdict)).count()
    }

    fn accepted(&self) -> usize {
        self.count(|verdict| matches!(verdict, Verdict::Accepted(_)))
    }

    fn print_slowest(&self) {
        let timed = self.verdicts.iter().filter_map(|(shader, verdict)| match verdict {
            Verdict::Accepted(Some(seconds)) => Some((*seconds, &shader.label)),
            _ => None,
        });
        let mut timed: Vec<_> = timed.collect();
        timed.sort_by(|a, b| b.0.total_cmp(&a.0));
        if !timed.is_empty() {
            println!("{}'s slowest, in processor time:", self.compiler.name());
            timed.iter().take(SLOWEST).for_each(|(seconds, label)| println!("{seconds:7.2} s  {label}"));
            println!();
        }
    }
}

/// Prints the summary, and says whether all is well. `unread` files were refused by naga, before any compiler.
pub fn summarize(files: usize, unread: usize, tallies: &[Tally]) -> bool {
    tallies.iter().filter(|tally| tally.compiler == Compiler::Fxc).for_each(Tally::print_slowest);
    println!("{files} files, of which naga refused {unread}");
    println!("Compiler         Accepted  Refused  Failed  Not applicable  Left to a full run  Seconds");
    for tally in tallies {
        let Tally { compiler, not_applicable, left, time, .. } = tally;
        let (name, accepted, seconds) = (compiler.name(), tally.accepted(), time.as_secs_f64());
        let refused = tally.count(|verdict| matches!(verdict, Verdict::Refused(_)));
        let failed = tally.count(|verdict| matches!(verdict, Verdict::Failed(_)));
        println!("{name:15}{accepted:10}{refused:9}{failed:8}{not_applicable:16}{left:20}{seconds:9.1}");
    }
    let passed: usize = tallies.iter().map(Tally::accepted).sum();
    let failed = unread + tallies.iter().map(|tally| tally.verdicts.len()).sum::<usize>() - passed;
    println!("{passed} passed, {failed} failed");
    failed == 0
}
