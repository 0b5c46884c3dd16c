//! The attributes of the one op behind the norms, and what that shares with its backward.

use std::ops::Range;

use crate::dtype::DType;
use crate::error::Result;
use crate::host::HostArray;
use crate::layout::TensorType;
use crate::ops::reduce::Lines;
use crate::program::{Kernel, Operand, Program};
use crate::tensor::{BatchCall, Tensor, identified_by};
use crate::wgsl::{Divisor, Name, Snippet, Source, source};

pub(super) const SHADER: Source = source!("norm/normalize.wgsl");
/// The axes of a [`StatisticsLayout`] along which the channel stays the same.
pub(super) const CHANNEL_AXES: &[usize] = &[1, 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    Layer,
    Rms,
    Group(usize),
    Batch,
    /// A batch norm whose mean and variance are inputs.
    Given,
}

/// Any norm's input as `[norms, samples, groups, channels in a group, pixels]`.
pub(super) type StatisticsLayout = [usize; 5];

/// From `x`, the scale and any bias to the result, the means and the variances. With [`Kind::Given`] the last two are
/// inputs instead.
#[derive(Clone, Copy, Debug)]
pub(super) struct Normalize {
    pub kind: Kind,
    pub eps: f32,
    /// Whether it is a stack of norms, as `vmap` makes. Then `x` is `[norms, samples, channels, pixels]`, and the other
    /// inputs are all `[norms, channels]`, or all `[1, channels]`.
    pub is_stack: bool,
}

identified_by!(Normalize, |Normalize { kind, eps, is_stack }| (kind, eps.to_bits(), is_stack));

impl Normalize {
    pub fn new(kind: Kind, eps: f32) -> Self {
        Self { kind, eps, is_stack: false }
    }

    pub fn grid(self, x: &[usize], scale: &[usize]) -> StatisticsLayout {
        let product = |sizes: &[usize]| sizes.iter().product();
        let [norms, samples, channels, pixels] = match self.kind {
            _ if self.is_stack => [x[0], x[1], x[2], x[3]],
            Kind::Layer | Kind::Rms => [1, product(&x[..x.len() - scale.len()]), product(scale), 1],
            _ => [1, x[0], x[1], product(&x[2..])],
        };
        match self.kind {
            Kind::Layer | Kind::Rms => [norms, samples, 1, channels, pixels],
            Kind::Group(groups) => [norms, samples, groups, channels / groups, pixels],
            Kind::Batch | Kind::Given => [norms, samples, channels, 1, pixels],
        }
    }

    /// How many sets of scales there are: one for each norm, or one for all.
    pub fn sets(self, scale: &[usize]) -> usize {
        if self.is_stack { scale[0] } else { 1 }
    }

    /// The op and inputs for a batch of calls. `columns` are the inputs that have a value for each channel, and `images`
    /// those that are shaped as `x` is.
    pub fn batched(self, call: &BatchCall, columns: Range<usize>, images: &[usize]) -> Result<(Self, Vec<Tensor>)> {
        let [norms, samples, groups, channels, pixels] = self.grid(call.shape(0), call.shape(1));
        let (all, channels, sets) = (call.size.saturating_mul(norms), groups * channels, self.sets(call.shape(1)));
        let is_shared = sets == 1 && !call.is_batched[columns.clone()].contains(&true);
        let inputs = call.each(|input| match columns.contains(&input) {
            true if is_shared => call.inputs[input].reshape([1, channels]),
            true => {
                let own = call.whole(input)?.reshape([call.size, sets, channels])?;
                own.broadcast_to([call.size, norms, channels])?.reshape([all, channels])
            }
            false if images.contains(&input) => call.whole(input)?.reshape([all, samples, channels, pixels]),
            false => call.merged(input),
        })?;
        Ok((Self { is_stack: true, ..self }, inputs))
    }

    /// The axes of a [`StatisticsLayout`] along which the mean and variance stay the same.
    pub fn statistic_axes(self) -> &'static [usize] {
        if matches!(self.kind, Kind::Batch | Kind::Given) { CHANNEL_AXES } else { &[3, 4] }
    }

    pub fn statistics(self, grid: StatisticsLayout) -> Lines {
        Lines::new(&grid, self.statistic_axes())
    }

    pub fn results(self, inputs: &[TensorType]) -> Vec<TensorType> {
        let statistic =
            TensorType::new(DType::F32, [self.statistics(self.grid(&inputs[0].shape, &inputs[1].shape)).count()]);
        let statistics = std::iter::repeat_n(statistic, if self.kind == Kind::Given { 0 } else { 2 });
        [inputs[0].clone()].into_iter().chain(statistics).collect()
    }

    pub fn is_centered(self) -> bool {
        self.kind != Kind::Rms
    }

    /// Adds what every kernel needs, for lines that are statistics or else channels.
    pub fn describe(self, kernel: Kernel, grid: StatisticsLayout, sets: usize, by_statistic: bool) -> Kernel {
        let [norms, samples, groups, group_channels, pixels] = grid;
        let (channels, statistics) = (groups * group_channels, self.statistics(grid).count() / norms.max(1));
        // What each norm of a stack adds to the crossing. One by line has already counted the norms before it.
        let step = match (self.kind, by_statistic) {
            (Kind::Batch | Kind::Given, _) if sets == 1 => channels.wrapping_neg(),
            (Kind::Layer | Kind::Rms | Kind::Group(_), true) if sets > 1 => channels,
            (Kind::Layer | Kind::Rms, false) => samples,
            _ => 0,
        };
        let crossing = match self.kind {
            Kind::Layer | Kind::Rms => "crossing_by_index",
            Kind::Batch | Kind::Given => "crossing_by_line",
            Kind::Group(_) if by_statistic => "channels_of_group",
            Kind::Group(_) => "groups_of_channel",
        };
        kernel
            .function("CROSSING", &[crossing])
            .flag("BY_INDEX", matches!(self.kind, Kind::Layer | Kind::Rms))
            .flag("CENTERED", self.is_centered())
            .param("eps", self.eps)
            .param("length", self.statistics(grid).length().max(1) as f32)
            .param("group_channels", group_channels)
            .param("groups", Divisor(groups))
            .param("pixels", Divisor(pixels))
            .param("group_length", Divisor(group_channels * pixels))
            .param("norm_lines", Divisor(if by_statistic { statistics } else { channels }).with_stride(step as isize))
    }

    /// `function(x, columns.., eps)` for each element of `x`, where a column has a value for each channel.
    pub fn map(
        self,
        program: &mut Program,
        function: &'static str,
        x: &Operand,
        columns: &[&Operand],
    ) -> Result<Operand> {
        let mut shape = vec![1; x.shape().len()];
        let channel_axis = 1 + usize::from(self.is_stack);
        (shape[0], shape[channel_axis]) = (self.sets(columns[0].shape()), x.shape()[channel_axis]);
        let mut inputs = vec![x.clone()];
        for column in columns {
            inputs.push(program.reshape(column, &shape)?);
        }
        inputs.push(Operand::constant(f64::from(self.eps), DType::F32));
        program.map(Snippet { function: Name::from_slice(&[function, "f32"]), source: Some(SHADER) }, &inputs, &x.ty())
    }

    pub fn deviation(self, variance: f64) -> f64 {
        (variance + f64::from(self.eps)).sqrt()
    }
}

/// The channel of the element `at`, among those of all norms.
pub(super) fn channel([_, samples, groups, channels, pixels]: StatisticsLayout, at: usize) -> usize {
    let channels = groups * channels;
    at / pixels / channels / samples * channels + at / pixels % channels
}

/// An element of a tensor that the norms of a stack may share.
pub(super) fn shared(column: &HostArray, at: usize) -> f64 {
    column.get(at % column.count()).float()
}

pub(super) fn as_grid(program: &mut Program, x: &Operand, grid: StatisticsLayout) -> Result<Operand> {
    let dense = program.aligned(x)?;
    program.reshape(&dense, &grid)
}
