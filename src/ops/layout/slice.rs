//! Python's slices on tensor axes.

use crate::error::{Result, ensure, named};
use crate::host::{HostArray, HostCall};
use crate::layout::{Shape, Slice, Span, TensorType};
use crate::program::{Operand, Program};
use crate::tensor::{Op, Tensor, apply};

#[derive(Debug)]
struct Take {
    /// One for each axis.
    spans: Vec<Span>,
}

impl Op for Take {
    fn name(&self) -> &str {
        "slice"
    }

    fn infer(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].with_shape(self.spans.iter().map(|span| span.count).collect::<Shape>())])
    }

    fn lower(&self, _: &mut Program, inputs: &[Operand], _: &[TensorType]) -> Result<Vec<Operand>> {
        let spans = self.spans.iter().enumerate();
        Ok(vec![
            inputs[0]
                .with_layout(spans.fold(inputs[0].layout.clone(), |layout, (axis, &span)| layout.slice(axis, span))),
        ])
    }

    fn reference(&self, call: &HostCall) -> Result<Vec<HostArray>> {
        let source = |at: &[usize]| self.spans.iter().zip(at).map(|(span, &index)| span.at(index)).collect();
        Ok(vec![call.inputs[0].rearrange(&call.outputs[0].shape, source)?])
    }
}

impl Tensor {
    /// A view of Python's `x[a:b:c, d:e:f, ...]`, with a [`Slice`] or range for each leading axis.
    ///
    /// # Errors
    /// [`Argument`](crate::ErrorKind::Argument) if a step is zero, or there are more slices than axes.
    ///
    /// ```
    /// # use wspore::{Device, Slice, Tensor};
    /// let x = Tensor::new([2, 3], [1, 2, 3, 4, 5, 6], &Device::auto()?)?;
    /// assert_eq!(x.slice([1..])?.to_vec::<i32>()?, [4, 5, 6]);
    /// assert_eq!(x.slice([Slice::from(..), Slice::new(None, None, -2)])?.to_vec::<i32>()?, [3, 1, 6, 4]);
    /// # Ok::<(), wspore::Error>(())
    /// ```
    pub fn slice(&self, slices: impl IntoIterator<Item = impl Into<Slice>>) -> Result<Tensor> {
        named("slice", || {
            let mut slices = slices.into_iter().map(Into::into).fuse();
            let spans = self.shape().iter().map(|&size| slices.next().unwrap_or(Slice::from(..)).resolve(size));
            let spans = spans.collect::<Result<_>>()?;
            ensure!(slices.next().is_none(), Argument, "there are more slices than shape {:?} has axes", self.shape());
            apply(Take { spans }, &[self])
        })
    }
}
