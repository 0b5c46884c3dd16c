//! One case: its JSON, and running it through the public API.

use serde_json::Value;
use wspore::{DType, Device, ErrorKind, Tensor, jit, vjp};

use crate::common::Values;
use crate::ops::{self, sized};

/// A browser runs this file too, and may not block.
const CAN_BLOCK: bool = !cfg!(target_family = "wasm");

pub struct Case(Value);

/// The outputs, and the gradients.
type Results = (Vec<Tensor>, Vec<Tensor>);

/// For each step, the length of each result.
type Sizes = Vec<Vec<usize>>;

impl Case {
    pub fn parse(line: &str) -> serde_json::Result<Self> {
        serde_json::from_str(line).map(Self)
    }

    pub fn name(&self) -> &str {
        self.0["name"].as_str().expect("a case has a name")
    }

    fn list(&self, key: &str) -> &[Value] {
        self.0[key].as_array().map_or(&[], Vec::as_slice)
    }

    pub async fn check(&self, device: &Device) -> Result<(), String> {
        let load = |key, is_zero| self.list(key).iter().map(|entry| tensor(entry, is_zero, device)).collect::<Vec<_>>();
        let arguments = |is_zero| (load("inputs", is_zero), load("seeds", is_zero));
        let reads_size = self.list("steps").iter().any(|step| sized::READ_THEIR_SIZE.contains(&op(step)));
        let sizes = match reads_size && !CAN_BLOCK {
            true => Some(self.learn_sizes(load("inputs", false), device).await.map_err(|why| format!("async: {why}"))?),
            false => None,
        };
        let run = |(inputs, seeds): (Vec<Tensor>, Vec<Tensor>)| self.run(inputs, &seeds, sizes.as_ref(), device);
        self.judge(run(arguments(false)), true).await.map_err(|why| format!("eager: {why}"))?;

        let compiled = jit(run);
        // Recording on zeros shows a value that is frozen into the plan. If zeros are refused, the real inputs serve.
        if compiled.call(arguments(true)).is_err() {
            let results = compiled.call(arguments(false));
            let has_recorded = results.is_ok();
            self.judge(results, true).await.map_err(|why| format!("recording: {why}"))?;
            if !has_recorded {
                // The call itself gave the error that the case expects, so there is nothing to replay.
                return Ok(());
            }
        }
        let replays = device.counters().replays;
        self.judge(compiled.call(arguments(false)), true).await.map_err(|why| format!("compiled: {why}"))?;
        if !(reads_size && CAN_BLOCK) && device.counters().replays != replays + 1 {
            return Err("compiled: the call after the recording was not a replay".into());
        }
        Ok(())
    }

    /// Checks the outputs of the async forms. Gradients and compiled functions are recorded by closures that cannot
    /// await, so they take the sizes found here.
    async fn learn_sizes(&self, mut values: Vec<Tensor>, device: &Device) -> Result<Sizes, String> {
        let (count, mut sizes) = (values.len(), Sizes::new());
        let outputs = async {
            for step in self.list("steps") {
                let results = sized::run_async(op(step), &operands(step, &values), &step["attrs"], device).await?;
                sizes.push(results.iter().map(|result| result.shape().first().copied().unwrap_or(1)).collect());
                values.extend(results);
            }
            Ok((self.outputs(values, count), Vec::new()))
        };
        self.judge(outputs.await, false).await?;
        Ok(sizes)
    }

    fn pick(&self, values: &[Tensor], key: &str) -> Vec<Tensor> {
        self.list(key).iter().map(|entry| values[number(&entry["value"])].clone()).collect()
    }

    /// The values to read. An error may show in any but the inputs.
    fn outputs(&self, mut values: Vec<Tensor>, inputs: usize) -> Vec<Tensor> {
        if self.0.get("error").is_some() { values.split_off(inputs) } else { self.pick(&values, "outputs") }
    }

    fn run(
        &self,
        inputs: Vec<Tensor>,
        seeds: &[Tensor],
        sizes: Option<&Sizes>,
        device: &Device,
    ) -> wspore::Result<Results> {
        if seeds.is_empty() || self.0.get("error").is_some() {
            let count = inputs.len();
            return Ok((self.outputs(self.steps(inputs, sizes, device)?, count), Vec::new()));
        }
        let (mut outputs, varied): Results = (Vec::new(), self.pick(&inputs, "grads"));
        let forward = |varied: Vec<Tensor>| -> wspore::Result<Vec<Tensor>> {
            let mut inputs = inputs;
            self.list("grads").iter().zip(varied).for_each(|(entry, input)| inputs[number(&entry["value"])] = input);
            let values = self.steps(inputs, sizes, device)?;
            outputs = self.pick(&values, "outputs");
            Ok(self.pick(&values, "seeds"))
        };
        let grads = vjp(forward, varied)?.1.call(&seeds.to_vec())?;
        Ok((outputs, grads))
    }

    /// Every numbered value.
    fn steps(&self, mut values: Vec<Tensor>, sizes: Option<&Sizes>, device: &Device) -> wspore::Result<Vec<Tensor>> {
        for (position, step) in self.list("steps").iter().enumerate() {
            let (inputs, attrs) = (operands(step, &values), &step["attrs"]);
            values.extend(match sizes {
                Some(sizes) => sized::run(op(step), &inputs, attrs, sizes.get(position), device)?,
                None => ops::run(op(step), &inputs, attrs, device)?,
            });
        }
        Ok(values)
    }

    async fn judge(&self, results: wspore::Result<Results>, with_grads: bool) -> Result<(), String> {
        if let Some(kind) = self.0.get("error") {
            let kinds = [
                ("shape", ErrorKind::Shape),
                ("dtype", ErrorKind::DType),
                ("index", ErrorKind::Index),
                ("argument", ErrorKind::Argument),
            ];
            let outcome: wspore::Result<()> = async {
                for output in results?.0 {
                    read(&output).await?;
                }
                Ok(())
            }
            .await;
            return match outcome {
                Err(error) if kinds.iter().any(|&(name, wanted)| kind == name && error.kind() == wanted) => Ok(()),
                other => Err(format!("should be an error of kind {kind}, and is {other:?}")),
            };
        }
        let (outputs, grads) = results.map_err(|error| error.to_string())?;
        assert!(!outputs.is_empty(), "a case has outputs or an error");
        for (key, tensors) in std::iter::once(("outputs", outputs)).chain(with_grads.then_some(("grads", grads))) {
            assert_eq!(tensors.len(), self.list(key).len(), "the number of {key}");
            for (got, want) in tensors.iter().zip(self.list(key)) {
                compare(got, want).await.map_err(|why| format!("{key}, value {}: {why}", want["value"]))?;
            }
        }
        Ok(())
    }
}

fn op(step: &Value) -> &str {
    step["op"].as_str().expect("a step has an op")
}

fn operands(step: &Value, values: &[Tensor]) -> Vec<Tensor> {
    numbers(&step["in"]).into_iter().map(|value| values[value].clone()).collect()
}

async fn read(tensor: &Tensor) -> wspore::Result<Values> {
    if CAN_BLOCK { Values::read(tensor) } else { Ok(Values::decode(tensor.dtype(), &tensor.to_bytes_async().await?)) }
}

async fn compare(got: &Tensor, want: &Value) -> Result<(), String> {
    let (dtype, shape) = (dtype(&want["dtype"]), numbers(&want["shape"]));
    if (got.dtype(), got.shape()) != (dtype, &shape) {
        return Err(format!("is {got:?}, and should be {dtype}{shape:?}"));
    }
    let [rtol, atol] = ["rtol", "atol"].map(|key| want[key].as_f64().expect("a tolerance"));
    read(got).await.map_err(|error| error.to_string())?.difference(&values(want), rtol, atol).map_or(Ok(()), Err)
}

fn tensor(entry: &Value, is_zero: bool, device: &Device) -> Tensor {
    let shape = numbers(&entry["shape"]);
    let values = if is_zero { Values::Ints(vec![0; shape.iter().product()]) } else { values(entry) };
    values.to_tensor(&shape, dtype(&entry["dtype"]), device).expect("an input uploads")
}

fn values(entry: &Value) -> Values {
    let data = entry["data"].as_array().expect("a tensor has data").iter();
    match dtype(&entry["dtype"]) {
        DType::F64 => Values::Floats(data.map(float).collect()),
        // These are written as the shortest text that gives the f32.
        dtype if dtype.is_float() => Values::Floats(data.map(|x| f64::from(float(x) as f32)).collect()),
        _ => Values::Ints(data.map(integer).collect()),
    }
}

pub fn float(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or_else(|| panic!("{value} is not a float"))
}

pub fn integer(value: &Value) -> i128 {
    let number = value.as_number().and_then(serde_json::Number::as_i128);
    number.or(value.as_bool().map(i128::from)).unwrap_or_else(|| panic!("{value} is not an integer"))
}

pub fn dtype(value: &Value) -> DType {
    *DType::ALL.iter().find(|dtype| value == dtype.name()).unwrap_or_else(|| panic!("{value} is not a dtype"))
}

fn number(value: &Value) -> usize {
    integer(value) as usize
}

fn numbers(value: &Value) -> Vec<usize> {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list")).iter().map(number).collect()
}
