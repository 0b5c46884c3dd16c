//! Checking Burn against the samples of wspore's host reference, which also shows that both do the same work.

use std::path::Path;

use serde_json::Value;

use crate::common::Outcome;
use crate::common::data::Input;
use crate::common::suite::Workload;
use crate::programs::Output;

/// What `cargo bench --bench workloads -- --reference FILE` wrote.
pub struct Reference(Vec<Value>);

impl Reference {
    pub fn load(path: &Path) -> Outcome<Self> {
        let read = || -> Outcome<_> { Ok(serde_json::from_slice(&std::fs::read(path)?)?) };
        read().map(Self).map_err(|error| format!("{}: {error}", path.display()).into())
    }

    /// What to expect of each call. The last stands for those after it.
    pub fn calls(&self, workload: &Workload) -> Outcome<&[Value]> {
        let shapes = |inputs: &[Value]| inputs.iter().map(|input| input["shape"].clone()).collect::<Vec<_>>();
        let wanted = shapes(&workload.inputs.iter().map(Input::to_json).collect::<Vec<_>>());
        let found = self.0.iter().find(|row| row["name"] == workload.name && shapes(list(&row["inputs"])) == wanted);
        let calls = found.map(|row| list(&row["calls"])).filter(|calls| !calls.is_empty());
        calls.ok_or_else(|| "the reference does not have it at this size".into())
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The first sample that differs, if one does.
pub fn mismatch(call: &Value, outputs: Vec<Output>) -> Outcome<Option<String>> {
    let outputs = outputs.into_iter().map(|read| read().try_into_vec::<f32>()).collect::<Result<Vec<_>, _>>();
    let outputs = outputs.map_err(|error| format!("{error:?}"))?;
    let number = |value: &Value| value.as_f64().ok_or("the reference is damaged");
    for piece in list(call) {
        let (output, tolerance) = (number(&piece["output"])? as usize, number(&piece["tolerance"])? as f32);
        for (position, expected) in list(&piece["positions"]).iter().zip(list(&piece["values"])) {
            let (position, expected) = (number(position)? as usize, number(expected)? as f32);
            let found = outputs.get(output).and_then(|output| output.get(position)).copied().unwrap_or(f32::NAN);
            if found.is_nan() || (found - expected).abs() > tolerance {
                return Ok(Some(format!("result {output} has {found} at {position}, and the host's {expected}")));
            }
        }
    }
    Ok(None)
}
