//! Behaviour of MindSpore's that wspore holds. Each test runs in both modes, and calls its graph again with other
//! values, so that the replay is tested too.

mod array_ops;
mod gradients;
mod slices;

use wspore::nn::Context;
use wspore::{Device, Mode};

/// Runs `test` in each mode. It must call each of its compiled cells more than once.
fn in_both_modes(test: impl Fn(&Context)) {
    for mode in [Mode::Eager, Mode::Graph] {
        let context = Context::new(&Device::auto().unwrap()).mode(mode);
        test(&context);
        let counters = context.device().counters();
        match mode {
            Mode::Graph => assert!(counters.replays >= counters.recordings && counters.replays > 0, "{counters:?}"),
            _ => assert_eq!(counters.replays + counters.recordings, 0),
        }
    }
}

/// Declares a cell with no parameters.
macro_rules! cell {
    ($name:ident, |$input:tt: $Input:ty| -> $Output:ty $body:block) => {
        struct $name;

        wspore::module!($name {});

        impl wspore::nn::Cell<$Input> for $name {
            type Output = $Output;

            fn construct(&self, $input: &$Input) -> wspore::Result<$Output> $body
        }
    };
}

use cell;
