//! The table, the summary lines and the JSON.

use serde_json::{Value, json};
use wspore::{Device, Mode};

use crate::ceilings::Ceilings;
use crate::common::options::{DECODE, RECOMPUTE, WEIGHTS};
use crate::common::suite::Op;
use crate::decode::{Decoding, TOKENS};
use crate::measure::Row;
use crate::recompute::Cost;
use crate::weights::Products;

pub struct Report {
    adapter: String,
    ceilings: Option<Ceilings>,
}

pub fn mode_name(mode: Mode) -> &'static str {
    if mode == Mode::Graph { "graph" } else { "eager" }
}

fn bytes(count: Option<u64>) -> String {
    count.map_or("-".into(), |count| count.to_string())
}

impl Row<'_> {
    /// Billions a second of something that one call has this much of, if it has any.
    fn rate(&self, amount: usize) -> Option<f64> {
        (amount > 0).then(|| amount as f64 / self.warm_ms / 1e6)
    }
}

impl Report {
    /// Prints the heading.
    pub fn begin(device: &Device, ceilings: Option<Ceilings>) -> Self {
        println!("adapter: {device}");
        if let Some(Ceilings { add, copy }) = ceilings {
            println!("ceilings in bare wgpu: vec4 add {add:.2} GB/s, buffer copy {copy:.2} GB/s");
        }
        println!(
            "\n{:26} {:5} {:>9} {:>9} {:>10} {:>6} {:>11} {:>17} {:>7} {:>7}",
            "workload", "mode", "cold ms", "warm ms", "dispatches", "allocs", "peak bytes", "rate", "of add", "of copy"
        );
        Self { adapter: device.name().into(), ceilings }
    }

    pub fn print(&self, row: &Row) {
        let Row { workload, cold_ms, warm_ms, dispatches, allocations, .. } = row;
        let rate = match (row.rate(workload.bytes), row.rate(workload.flops), &self.ceilings) {
            (Some(rate), _, Some(Ceilings { add, copy })) => {
                format!("{rate:9.2} GB/s    {:6.0}% {:6.0}%", 100.0 * rate / add, 100.0 * rate / copy)
            }
            (Some(rate), _, None) => format!("{rate:9.2} GB/s"),
            (None, Some(rate), _) => format!("{rate:9.2} GFLOP/s"),
            (None, None, _) => String::new(),
        };
        let (name, mode) = (&workload.name, mode_name(row.mode));
        let peak = bytes(row.peak_bytes);
        let line =
            format!("{name:26} {mode:5} {cold_ms:9.1} {warm_ms:9.3} {dispatches:10} {allocations:6} {peak:>11} {rate}");
        println!("{}", line.trim_end());
        if let Some(profile) = &row.profile {
            println!("\n{profile}");
        }
    }

    /// Prints what the rows in graph mode say about overhead and scaling.
    pub fn summarize(&self, rows: &[Row]) {
        let find = |name: &str| rows.iter().find(|row| row.mode == Mode::Graph && row.workload.name == name);
        println!();
        if let (Some(row), Some(ceilings)) = (find("add"), &self.ceilings) {
            let bare_ms = row.workload.bytes as f64 / ceilings.add / 1e6;
            println!("add: {:.2} times the bare shader's time", row.warm_ms / bare_ms);
        }
        if let Some(Row { issue_ms, dispatches, .. }) = find("replay").filter(|row| row.dispatches > 0) {
            let micros = issue_ms * 1e3 / *dispatches as f64;
            println!("replay: {micros:.2} µs of the calling thread for each of {dispatches} dispatches");
        }
        for ten in rows.iter().filter(|row| row.mode == Mode::Graph) {
            let Some(stem) = ten.workload.name.strip_suffix("_x10") else { continue };
            let Some(one) = find(&format!("{stem}_x1")) else { continue };
            let time = ten.warm_ms / one.warm_ms;
            let memory = ten.peak_bytes.zip(one.peak_bytes).map(|(ten, one)| ten as f64 / one as f64);
            let memory = memory.map_or(String::new(), |memory| format!(" and {memory:.1} times the peak bytes"));
            let work = match ten.workload.op {
                Op::ScatterAdd => "a million updates to one row against 100,000",
                Op::Fft => "ten times the length",
                _ => "ten times the work",
            };
            println!("{stem}: {work} takes {time:.1} times the time{memory}");
        }
    }

    /// Prints the ratio of the two capacities' times, and gives their rows of JSON.
    pub fn decoding(&self, both: &[Decoding; 2]) -> [Value; 2] {
        let [short, long] = both;
        println!(
            "{DECODE}: one of the first {TOKENS} tokens takes {:.2} times as long at a capacity of {} as at {}",
            long.warm_ms / short.warm_ms,
            long.capacity,
            short.capacity
        );
        both.each_ref().map(|&Decoding { capacity, warm_ms, first_ms, peak_bytes }| {
            let name = format!("{DECODE}_{capacity}");
            println!("{name}: {warm_ms:.3} ms a token, {first_ms:.3} for the first, {} peak bytes", bytes(peak_bytes));
            json!({
                "name": name,
                "mode": mode_name(Mode::Graph),
                "adapter": self.adapter,
                "warm_ms": warm_ms,
                "first_ms": first_ms,
                "peak_bytes": peak_bytes,
            })
        })
    }

    /// Prints what `recompute` costs and saves, and gives the row of JSON.
    pub fn recomputing(&self, mode: Mode, [plain, recomputed]: &[Cost; 2]) -> Value {
        let (mode, ratio) = (mode_name(mode), recomputed.warm_ms / plain.warm_ms);
        println!(
            "{RECOMPUTE}, {mode}: {:.1} ms for {:.1}, or {ratio:.2} times as long; {} bytes of activations for {}",
            recomputed.warm_ms,
            plain.warm_ms,
            bytes(recomputed.activation_bytes),
            bytes(plain.activation_bytes)
        );
        json!({
            "name": RECOMPUTE,
            "mode": mode,
            "adapter": self.adapter,
            "warm_ms": recomputed.warm_ms,
            "plain_ms": plain.warm_ms,
            "activation_bytes": recomputed.activation_bytes,
            "plain_activation_bytes": plain.activation_bytes,
        })
    }

    /// Prints how fast packed weights were multiplied, and gives the row of JSON.
    pub fn products(&self, &Products { format, tokens, warm_ms, bytes, flops }: &Products) -> Value {
        let name = format!("{WEIGHTS}_{format}_{tokens}").to_lowercase();
        let [read, computed] = [bytes, flops].map(|amount| amount as f64 / warm_ms / 1e6);
        println!("{name}: {warm_ms:.3} ms, {read:.2} GB/s of weights, {computed:.2} GFLOP/s");
        json!({ "name": name, "mode": mode_name(Mode::Graph), "adapter": self.adapter, "warm_ms": warm_ms })
    }

    pub fn to_json(&self, row: &Row) -> Value {
        json!({
            "name": row.workload.name,
            "mode": mode_name(row.mode),
            "adapter": self.adapter,
            "cold_ms": row.cold_ms,
            "warm_ms": row.warm_ms,
            "issue_ms": row.issue_ms,
            "dispatches": row.dispatches,
            "allocations": row.allocations,
            "pipelines": row.pipelines,
            "peak_bytes": row.peak_bytes,
            "gb_per_s": row.rate(row.workload.bytes),
            "gflop_per_s": row.rate(row.workload.flops),
            "bare_add_gb_per_s": self.ceilings.as_ref().map(|ceilings| ceilings.add),
            "copy_gb_per_s": self.ceilings.as_ref().map(|ceilings| ceilings.copy),
        })
    }
}
