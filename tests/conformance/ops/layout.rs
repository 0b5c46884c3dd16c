use wspore::{Result, Tensor};

use super::{Attrs, one};

pub fn run(op: &str, x: &[Tensor], attrs: &Attrs) -> Option<Result<Vec<Tensor>>> {
    one(match op {
        "reshape" => x[0].reshape(
            attrs
                .get::<Vec<isize>>("shape")
                .iter()
                .map(|&size| if size == -1 { wspore::INFER } else { size as usize })
                .collect::<Vec<_>>(),
        ),
        "permute" => x[0].permute(attrs.get::<Vec<isize>>("axes")),
        "broadcast_to" => x[0].broadcast_to(attrs.get::<Vec<usize>>("shape")),
        "slice" => x[0].slice(
            attrs
                .get::<Vec<(Option<isize>, Option<isize>, isize)>>("ranges")
                .into_iter()
                .map(|(start, stop, step)| wspore::Slice::new(start, stop, step)),
        ),
        _ => return None,
    })
}
