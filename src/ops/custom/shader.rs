//! A user's whole compute shader as an op.

use std::fmt;
use std::sync::Arc;

use crate::device::{Device, Faults, Wait, block_on};
use crate::dtype::DType;
use crate::error::{Result, ensure, error, named};
use crate::host::{HostArray, HostCall};
use crate::layout::TensorType;
use crate::program::{Operand, Program};
use crate::sync::next_id;
use crate::tensor::{Call, Gradient, Op, Storage, Tensor, apply_all, identified_by};
use crate::wgsl::UserShader;

/// An op of your own, from a whole compute shader.
///
/// Its bindings are storage buffers in group 0. In the order of their numbers, the read-only ones are the inputs and
/// the `read_write` ones the outputs, which start as zeros. Each is a tensor's row-major bytes, rounded up to a word,
/// so `arrayLength` gives the number of elements. The shader is run as it is, so it must keep to the adapter's limits.
///
/// ```
/// use wspore::{DType, Device, ShaderOp, Tensor};
///
/// let reverse = ShaderOp::new(
///     "reverse",
///     "@group(0) @binding(0) var<storage, read> x: array<f32>;
///      @group(0) @binding(1) var<storage, read_write> y: array<f32>;
///      @compute @workgroup_size(64)
///      fn main(@builtin(global_invocation_id) id: vec3<u32>) {
///          if id.x < arrayLength(&x) { y[id.x] = x[arrayLength(&x) - 1u - id.x]; }
///      }",
/// )?
/// .reference(|inputs| Ok(vec![inputs[0].flip(0)?]))
/// .backward(|_inputs, _outputs, grads| Ok(vec![Some(grads[0].flip(0)?)]));
///
/// let x = Tensor::new([3], [1f32, 2.0, 3.0], &Device::auto()?)?;
/// let y = reverse.call(&[&x], &[(x.shape(), DType::F32)], [1, 1, 1])?;
/// assert_eq!(y[0].to_vec::<f32>()?, [3.0, 2.0, 1.0]);
/// # Ok::<(), wspore::Error>(())
/// ```
#[derive(Clone)]
pub struct ShaderOp {
    id: u64,
    shader: Arc<UserShader>,
    reference: Option<Arc<ReferenceFn>>,
    backward: Option<Arc<BackwardFn>>,
}

type ReferenceFn = dyn Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync;
type BackwardFn = dyn Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync;

impl ShaderOp {
    /// An op called `name`, from a module with one entry point.
    ///
    /// # Errors
    /// [`Shader`](crate::ErrorKind::Shader), with the line, if the WGSL is not valid or has other kinds of binding.
    pub fn new(name: &str, wgsl: &str) -> Result<Self> {
        let shader = Arc::new(named(name, || UserShader::new(name, wgsl))?);
        Ok(Self { id: next_id(), shader, reference: None, backward: None })
    }

    /// Gives it a twin from inputs to outputs on the host, so that it runs there too and can be verified.
    #[must_use]
    pub fn reference(self, reference: impl Fn(&[Tensor]) -> Result<Vec<Tensor>> + Send + Sync + 'static) -> Self {
        Self { reference: Some(Arc::new(reference)), ..self }
    }

    /// Gives it a gradient. From the inputs, the outputs and the outputs' gradients, `backward` returns each input's
    /// gradient, or `None` for zero. It may call any ops, another `ShaderOp` too.
    #[must_use]
    pub fn backward(
        self,
        backward: impl Fn(&[Tensor], &[Tensor], &[Tensor]) -> Result<Vec<Option<Tensor>>> + Send + Sync + 'static,
    ) -> Self {
        Self { backward: Some(Arc::new(backward)), ..self }
    }

    /// Dispatches it over `workgroups`, and returns outputs of these shapes and dtypes.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) unless there is an input, and a tensor for each binding;
    /// [`Shape`](crate::ErrorKind::Shape) if one is smaller than its binding's type; [`Limit`](crate::ErrorKind::Limit)
    /// past the adapter's limits; and [`Device`](crate::ErrorKind::Device) on the host if it has no reference.
    pub fn call(
        &self,
        inputs: &[impl AsRef<Tensor>],
        outputs: &[(&[usize], DType)],
        workgroups: [u32; 3],
    ) -> Result<Vec<Tensor>> {
        let outputs = outputs.iter().map(|&(shape, dtype)| TensorType::new(dtype, shape)).collect();
        apply_all(
            ShaderCall { op: self.clone(), outputs, workgroups },
            &inputs.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
        )
    }
}

impl fmt::Debug for ShaderOp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ShaderOp").field(&self.shader.name).field(&self.id).finish()
    }
}

#[derive(Debug)]
struct ShaderCall {
    op: ShaderOp,
    outputs: Vec<TensorType>,
    workgroups: [u32; 3],
}

identified_by!(ShaderCall, |call| (call.op.id, &call.outputs, call.workgroups));

impl Op for ShaderCall {
    fn name(&self) -> &str {
        &self.op.shader.name
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        let count = |written| self.op.shader.buffers.iter().filter(|(writes, _)| *writes == written).count();
        let (wanted, given) = ((count(false), count(true)), (inputs.len(), self.outputs.len()));
        ensure!(wanted == given, Argument, "the shader has (inputs, outputs) of {wanted:?}, and the call {given:?}");
        Ok(self.outputs.clone())
    }

    fn lower(&self, program: &mut Program, inputs: &[Operand], outputs: &[TensorType]) -> Result<Vec<Operand>> {
        program.launch_user(&self.op.shader, self.workgroups, inputs, outputs)
    }

    fn has_reference(&self) -> bool {
        self.op.reference.is_some()
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let (reference, host) = (self.op.reference.as_ref().ok_or_else(super::no_reference)?, Device::host());
        let tensor = |array: &HostArray| {
            Tensor::assemble(array.ty.clone(), Storage::Host(array.clone()), Faults::default(), &host)
        };
        let inputs: Vec<_> = call.inputs.iter().map(tensor).collect();
        let outputs = crate::tensor::journal::unseen(|| reference(&inputs))?;
        outputs.iter().map(|output| block_on(output.read(self.name(), Wait::Here))).collect()
    }

    fn pullback(&self, call: &Call) -> Result<Vec<Gradient>> {
        let backward = self.op.backward.as_ref().ok_or_else(|| error!(Gradient, "this op was given no backward"))?;
        let grads = backward(call.inputs, call.outputs, &call.grads_or_zeros()?)?;
        ensure!(
            grads.len() == call.inputs.len(),
            Gradient,
            "backward gave {} gradients for {} inputs",
            grads.len(),
            call.inputs.len()
        );
        Ok(grads)
    }
}
