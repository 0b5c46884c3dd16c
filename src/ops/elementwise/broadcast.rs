//! The result type and the reference of any op whose operands broadcast together.

use smallvec::SmallVec;

use crate::dtype::{DType, Number};
use crate::error::Result;
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, TensorType, broadcast_shapes};

/// One result of `dtype`, in the shape that `inputs` broadcast to.
pub(crate) fn broadcast_result(dtype: DType, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
    let shape = inputs.iter().try_fold(Shape::new(), |shape, input| broadcast_shapes(&shape, &input.shape))?;
    Ok(vec![TensorType { dtype, shape }])
}

/// The reference of an op whose every element is `value` of the inputs' elements there.
pub(crate) fn each_element(call: &HostCall, value: impl Fn(&[Number]) -> Number) -> Result<Vec<HostArray>> {
    let ty = &call.outputs[0];
    let mut operands = vec![Number::Int(0); call.inputs.len()];
    let result = HostArray::from_fn(ty, |index| {
        for (operand, input) in operands.iter_mut().zip(call.inputs) {
            *operand = input.get(input.broadcast_index(index, &ty.shape));
        }
        value(&operands)
    });
    Ok(vec![result?])
}

pub(crate) fn floats(numbers: &[Number]) -> SmallVec<[f64; 4]> {
    numbers.iter().map(|number| number.float()).collect()
}
