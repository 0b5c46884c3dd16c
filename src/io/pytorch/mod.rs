//! What `torch.save` writes: a pickle that describes tensors, and the storages that they view.

mod classes;
mod container;
mod objects;
mod pickle;
mod tensor;
mod walk;

pub(super) use container::{folder_of_pickle, read_archive, read_pickles};
