//! The calls whose kernels are compiled: dense, aligned operands at the sizes of real models.

use wspore::DType::{self, F16, F32};
use wspore::{AttentionOptions, ConvOptions, Device, Quantization, Quantized, Result, ShaderSource, Tensor, vjp};

type Function = Box<dyn Fn(&[Tensor]) -> Result<Tensor>>;

pub struct Case {
    pub name: String,
    dtype: DType,
    shapes: Vec<Vec<usize>>,
    function: Function,
    is_backward: bool,
}

impl Case {
    fn new(name: &str, dtype: DType, shapes: &[&[usize]], f: impl Fn(&[Tensor]) -> Result<Tensor> + 'static) -> Self {
        let shapes = shapes.iter().map(|shape| shape.to_vec()).collect();
        Self { name: format!("{name}_{dtype}"), dtype, shapes, function: Box::new(f), is_backward: false }
    }

    fn backward(self) -> Self {
        Self { name: format!("{}_backward", self.name), is_backward: true, ..self }
    }

    /// The shaders of the call, on a device that has built none. A backward case leaves out those of the way forward.
    pub fn shaders(&self, device: &Device) -> Result<Vec<ShaderSource>> {
        let inputs = self.shapes.iter().map(|shape| dense(shape, self.dtype, device)).collect::<Result<Vec<_>>>()?;
        if !self.is_backward {
            return (self.function)(&inputs).map(|_| device.shaders());
        }
        let (y, pullback) = vjp(|x: Vec<Tensor>| (self.function)(&x), inputs)?;
        let forward = device.shaders().len();
        pullback.call(&dense(y.shape(), y.dtype(), device)?)?;
        Ok(device.shaders().split_off(forward))
    }
}

/// An upload, which takes no shader.
fn dense(shape: &[usize], dtype: DType, device: &Device) -> Result<Tensor> {
    Tensor::from_bytes(shape, dtype, &vec![0; shape.iter().product::<usize>() * dtype.size()], device)
}

pub fn all() -> Vec<Case> {
    let families = [products, convolutions, attention, lines];
    let mut cases = Vec::from([F32, F16].map(|dtype| Case::new("add", dtype, &[&[1 << 20], &[1 << 20]], add)));
    cases.extend(families.into_iter().flat_map(|family| [F32, F16].into_iter().flat_map(family)));
    cases.extend(quantized());
    cases
}

fn add(x: &[Tensor]) -> Result<Tensor> {
    x[0].add(&x[1])
}

/// As in BLAS, `nt` is a plain left factor and a transposed right one.
fn products(dtype: DType) -> Vec<Case> {
    let product = |name: &str, rows: usize, transposed: [bool; 2]| {
        Case::new(name, dtype, &[&[rows, 2048], &[2048, 2048]], move |x| {
            let factor = |i: usize| if transposed[i] { x[i].transpose(0, 1) } else { Ok(x[i].clone()) };
            factor(0)?.matmul(&factor(1)?)
        })
    };
    vec![
        product("matmul_nn", 2048, [false, false]),
        product("matmul_nt", 2048, [false, true]),
        product("matmul_tn", 2048, [true, false]),
        product("matmul_tt", 2048, [true, true]),
        product("matvec_nn", 1, [false, false]),
        product("matvec_nt", 1, [false, true]),
    ]
}

fn quantized() -> Vec<Case> {
    use Quantization::{Q4_0, Q4K, Q6K, Q8_0};
    let product = |format: Quantization, (name, rows)| {
        let name = format!("quantized_{name}_{format}").to_lowercase();
        Case::new(&name, F32, &[&[rows, 2048]], move |x| {
            let bytes = vec![0; 2048 * 2048 / format.block_size() * format.block_bytes()];
            x[0].matmul_quantized(&Quantized::from_bytes([2048, 2048], format, &bytes, x[0].device())?)
        })
    };
    let formats = [Quantization::F16, Q8_0, Q4_0, Q4K, Q6K];
    formats.into_iter().flat_map(|format| [("row", 1), ("rows", 512)].map(|rows| product(format, rows))).collect()
}

fn convolutions(dtype: DType) -> Vec<Case> {
    let convolution = |name: &str, side: usize| {
        let options = ConvOptions::default().padding(side / 2);
        Case::new(name, dtype, &[&[16, 128, 28, 28], &[256, 128, side, side]], move |x| x[0].conv2d(&x[1], options))
    };
    vec![convolution("conv_1x1", 1), convolution("conv_3x3", 3), convolution("conv_3x3", 3).backward()]
}

fn attention(dtype: DType) -> Vec<Case> {
    let attend = |name: &str, queries: usize, width: usize| {
        let keys = &[2, 8, 1024, width];
        Case::new(name, dtype, &[&[2, 8, queries, width], keys, keys], |x| {
            x[0].attention(&x[1], &x[2], AttentionOptions::default().causal(true))
        })
    };
    vec![
        attend("attention_64", 1024, 64),
        attend("attention_64", 1024, 64).backward(),
        attend("attention_128", 1024, 128),
        attend("attention_128", 1024, 128).backward(),
        attend("attention_decode", 1, 64),
    ]
}

fn lines(dtype: DType) -> Vec<Case> {
    let (rows, row): (&[usize], &[usize]) = (&[4096, 1024], &[1024]);
    let layer_norm = || Case::new("layer_norm", dtype, &[rows, row, row], |x| x[0].layer_norm(&x[1], &x[2], 1e-5));
    vec![
        Case::new("sum", dtype, &[&[1 << 22]], |x| x[0].sum(0)),
        Case::new("row_sum", dtype, &[rows], |x| x[0].sum(1)),
        Case::new("softmax", dtype, &[rows], |x| x[0].softmax(1)),
        Case::new("rms_norm", dtype, &[rows, row], |x| x[0].rms_norm(&x[1], 1e-5)),
        layer_norm(),
        layer_norm().backward(),
    ]
}
