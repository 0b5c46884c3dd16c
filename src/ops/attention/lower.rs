//! The launches of attention and of its backward.

use super::arguments::{Attention, Sizes, four_axes, with_last};
use super::tiling::AttentionTiling;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::{Layout, TensorType};
use crate::ops::reduce::{LineKernel, STATISTICS, innermost_first};
use crate::program::{Kernel, Operand, Program};
use crate::wgsl::{Divisor, Source, source};

pub(super) const FLASH: Source = source!("attention/flash.wgsl");
pub(super) const ROW_KERNELS: Source = source!("attention/rows.wgsl");
/// Up to so many queries, lanes share out the keys instead.
const FEW_QUERIES: usize = 4;
/// The axes of the scores but the last two.
pub(super) const MASK_AXES: usize = 6;

/// A view `[batches, heads, rows, width]` whose rows are aligned whole quads, padded with zeros.
pub(super) struct Rows {
    operand: Operand,
    width: usize,
}

impl Rows {
    /// Heads split off by a transpose, and the front of a cache, need no copy.
    fn new(program: &mut Program, x: &Operand) -> Result<Self> {
        let shape = four_axes(x.shape());
        let (view, width) = (program.reshape(x, &shape)?, shape[3]);
        let x = program.stored(&view)?;
        let Layout { strides, offset, .. } = &x.layout;
        let axes: [_; 3] = std::array::from_fn(|axis| (shape[axis], strides[axis]));
        let is_aligned = offset.is_multiple_of(4) && axes.iter().all(|&(size, stride)| size == 1 || stride % 4 == 0);
        if width.is_multiple_of(4) && strides[3] == 1 && is_aligned {
            return Ok(Self { operand: x, width });
        }
        let padded = program.allocate(&x.ty().with_shape(with_last(&shape, width.next_multiple_of(4))))?;
        let kernel = Kernel::threads(ROW_KERNELS, "pad_rows", padded.count() / 4)
            .param("width", width)
            .param("stride", strides[3] as u32)
            .param("quads", Divisor(width.div_ceil(4)))
            .param("axes", &innermost_first::<3>(&axes)[..]);
        program.launch(kernel.view("x", &x).output_quads("y", &padded))?;
        Ok(Self { operand: padded, width })
    }

    fn heads(&self) -> usize {
        self.operand.shape()[1]
    }

    /// Whether its heads were split off a wider row.
    fn is_interleaved(&self) -> bool {
        self.heads() > 1 && self.operand.layout.strides[1].abs() < self.operand.layout.strides[2].abs()
    }

    pub fn length(&self) -> usize {
        self.operand.shape()[2]
    }

    pub fn bind(&self, kernel: Kernel, name: &'static str, strides: &'static str) -> Kernel {
        let values: [u32; 4] = std::array::from_fn(|axis| self.operand.layout.strides[axis] as u32);
        kernel.view_quads(name, &self.operand).param(strides, values)
    }
}

/// One kernel of `shaders/attention/flash.wgsl`, which may take several rounds.
struct Traversal<'a> {
    function: &'static str,
    tiling: AttentionTiling,
    by_keys: bool,
    /// Each with its pair.
    own: [&'a Rows; 2],
    other: [&'a Rows; 2],
    /// How many of the other side's rows to stream, and how many of its heads.
    others: usize,
    streamed_heads: usize,
    slices: usize,
    parts: usize,
    /// Whether the result lies as `[batch, row, head]`, where the heads need no copy to be merged.
    interleaves: bool,
}

/// What one launch streams.
struct Round {
    first_head: usize,
    heads: usize,
    first_other: usize,
    part_length: usize,
}

impl Traversal<'_> {
    fn blocks(&self) -> usize {
        self.own[0].length().div_ceil(self.tiling.block())
    }

    fn units(&self) -> usize {
        self.own[0].operand.shape()[0] * self.own[0].heads() * self.blocks() * self.slices * self.parts
    }

    /// How many rows of the result a step of the batch, the head, the row and the part is.
    fn result_rows(&self) -> [u32; 4] {
        let [heads, rows, parts] = [self.own[0].heads(), self.own[0].length(), self.parts].map(|size| size as u32);
        if self.interleaves { [heads * rows, 1, heads, 0] } else { [heads * rows * parts, rows * parts, parts, 1] }
    }

    /// As few launches as the loop budget allows. Each adds to the results of the one before.
    fn rounds(&self) -> Vec<Round> {
        let most_tiles = self.tiling.most_tiles(self.other[0].width, self.other[1].width);
        let tiles = self.others.div_ceil(self.tiling.tile() * self.parts).clamp(1, most_tiles);
        let (most_heads, part_length) = (most_tiles / tiles, tiles * self.tiling.tile());
        let of_heads = |first_head| {
            let heads = most_heads.min(self.streamed_heads - first_head);
            let firsts = (0..self.others.max(1)).step_by(part_length * self.parts);
            firsts.map(move |first_other| Round { first_head, heads, first_other, part_length })
        };
        (0..self.streamed_heads).step_by(most_heads).flat_map(of_heads).collect()
    }

    /// Where the results of `ty` add up: between rounds or parts they stay in `f32`.
    fn allocate(&self, program: &mut Program, ty: &TensorType) -> Result<Operand> {
        let is_final = self.parts == 1 && self.rounds().len() == 1;
        program.allocate(&ty.with_dtype(if is_final { ty.dtype } else { DType::F32 }))
    }
}

/// Binds dense results, by quads if the rows of all are whole ones.
pub(super) fn bind_results(kernel: Kernel, results: &[(&'static str, &Operand)]) -> Kernel {
    let is_whole = results.iter().all(|(_, y)| y.shape().last().is_some_and(|width| width.is_multiple_of(4)));
    let bind = if is_whole { Kernel::output_quads } else { Kernel::output };
    let kernel = kernel.function("UNIT", &[if is_whole { "quad" } else { "elements" }]);
    results.iter().fold(kernel, |kernel, (name, y)| bind(kernel, name, y))
}

fn zeros(types: &[TensorType]) -> Vec<Operand> {
    types.iter().map(Operand::zeros).collect()
}

pub(super) struct Lowering {
    pub op: Attention,
    pub sizes: Sizes,
    pub q: Rows,
    pub k: Rows,
    pub v: Rows,
    /// In the shape of the scores.
    mask: Option<Operand>,
    offset: Option<Operand>,
}

impl Lowering {
    pub fn new(op: Attention, program: &mut Program, inputs: &[Operand]) -> Result<Self> {
        let inputs = op.name_inputs(inputs);
        let sizes = Sizes::new(inputs.q.shape(), inputs.v.shape());
        let mask = inputs.mask.map(|mask| program.stored(mask)).transpose()?;
        Ok(Self {
            op,
            sizes,
            q: Rows::new(program, inputs.q)?,
            k: Rows::new(program, inputs.k)?,
            v: Rows::new(program, inputs.v)?,
            mask: mask.map(|mask| mask.broadcast_to(&with_last(inputs.q.shape(), sizes.keys))),
            offset: inputs.offset.cloned(),
        })
    }

    /// How many keys so many adjacent queries may see between them.
    pub fn most_keys(&self, queries: usize) -> usize {
        let causal = self.sizes.queries.saturating_add_signed(self.op.offset as isize);
        // Padding on the left sees one key before the first real query's window, so a ring may be gone round once more.
        let held = self.sizes.keys + usize::from(self.op.cache.is_ring && self.op.cache.is_ragged);
        causal.min(held).min(self.op.window.saturating_add(queries - 1))
    }

    /// The traversal that owns queries and sums `columns` for each. `pair` goes with the values.
    fn by_queries<'a>(
        &'a self,
        function: &'static str,
        tiling: AttentionTiling,
        pair: &'a Rows,
        columns: usize,
    ) -> Traversal<'a> {
        let others = self.most_keys(tiling.block());
        let (own, other, slices) = ([&self.q, pair], [&self.k, &self.v], tiling.slices(columns));
        Traversal {
            function,
            tiling,
            by_keys: false,
            own,
            other,
            others,
            streamed_heads: 1,
            slices,
            parts: 1,
            interleaves: false,
        }
    }

    pub fn bind_offset(&self, kernel: Kernel) -> Kernel {
        match &self.offset {
            Some(offset) => {
                let strides = if self.op.cache.is_ragged { [self.sizes.queries as u32, 1, 0, 0] } else { [0; 4] };
                kernel.function("OFFSET", &["offset_loaded"]).input("offset", offset).param("offset_strides", strides)
            }
            None => kernel.function("OFFSET", &["offset_given"]).param("offset", self.op.offset as isize),
        }
    }

    /// What `seen_keys` and `key_row` read, besides the offset.
    pub fn bind_window(&self, kernel: Kernel) -> Kernel {
        kernel
            .flag("RING", self.op.cache.is_ring)
            .param("keys", self.op.key_limit(self.sizes))
            .param("key_rows", Divisor(self.sizes.keys))
            .param("window", self.op.window)
    }

    pub fn bind_mask(&self, kernel: Kernel, by_keys: bool) -> Kernel {
        let unmasked = Layout::dense(&[1, 1]);
        let layout = self.mask.as_ref().map_or(&unmasked, |mask| &mask.layout);
        let query_axis = layout.shape.len() - 2;
        let heads = layout.permute(&(0..query_axis).collect::<Vec<_>>()).collapsed();
        let kernel = kernel
            .param("mask_own", layout.strides[query_axis + usize::from(by_keys)] as u32)
            .param("mask_other", layout.strides[query_axis + usize::from(!by_keys)] as u32)
            .param("mask_rank", heads.len())
            .param("mask_axes", &innermost_first::<MASK_AXES>(&heads)[..]);
        let Some(mask) = &self.mask else { return kernel.function("MASK", &["no_mask"]) };
        kernel
            .function("MASK", &[if mask.dtype == DType::Bool { "bool_mask" } else { "float_mask" }])
            .view("mask", mask)
    }

    /// Adds what finds the scores of a tile. `sides` are the own rows and the others, each with its pair.
    pub fn kernel(&self, kernel: Kernel, by_keys: bool, sides: [[&Rows; 2]; 2]) -> Kernel {
        let [[own, own_pair], [other, other_pair]] = sides;
        let kernel = (self.bind_window(kernel))
            .include(ROW_KERNELS)
            .include(STATISTICS)
            .flag("BY_KEYS", by_keys)
            .param("scale", self.op.scale)
            .param("query_heads", self.sizes.heads)
            .param("rows", own.length())
            .param("width", other.width)
            .param("pair_width", other_pair.width)
            .param("sharing", Divisor(self.sizes.sharing()));
        let kernel = own_pair.bind(own.bind(kernel, "own", "own_strides"), "own_pair", "own_pair_strides");
        let kernel = other.bind(kernel, "other", "other_strides");
        self.bind_mask(other_pair.bind(kernel, "other_pair", "other_pair_strides"), by_keys)
    }

    /// The work of a launch that visits so many scores.
    pub fn work(&self, scores: u64) -> u64 {
        scores.saturating_mul(4 * (self.sizes.width + self.sizes.value_width + 8) as u64)
    }

    /// Launches every round of `traversal`. `bind` adds its results.
    fn run(&self, program: &mut Program, traversal: &Traversal, bind: impl Fn(Kernel) -> Kernel) -> Result<()> {
        for (number, round) in traversal.rounds().into_iter().enumerate() {
            let scores =
                (traversal.units() * traversal.tiling.block()) as u64 * (round.heads * round.part_length) as u64;
            let kernel = traversal.tiling.kernel(traversal.function, traversal.units(), program.target);
            let kernel = (self.kernel(kernel, traversal.by_keys, [traversal.own, traversal.other]))
                .function("STORE", &[if traversal.by_keys { "store_either" } else { "store_one" }])
                .work(self.work(scores))
                .param("y_rows", traversal.result_rows())
                .param("others", traversal.others)
                .param("resumes", u32::from(number > 0))
                .param("first_head", round.first_head)
                .param("streamed_heads", round.heads)
                .param("first_other", round.first_other)
                .param("part_length", round.part_length)
                .param("parts", Divisor(traversal.parts))
                .param("slices", Divisor(traversal.slices))
                .param("blocks", Divisor(traversal.blocks()))
                .param("heads", Divisor(traversal.own[0].heads()));
            program.launch(bind(kernel))?;
        }
        Ok(())
    }

    pub fn forward(&self, program: &mut Program, outputs: &[TensorType]) -> Result<Vec<Operand>> {
        if outputs[0].count() == 0 {
            return Ok(zeros(outputs));
        }
        if self.sizes.queries <= FEW_QUERIES {
            return self.decode(program, outputs);
        }
        let (rows, width) = (self.sizes.rows(), self.sizes.value_width);
        let mut traversal =
            self.by_queries("attend", AttentionTiling::blocks(program.target.tiles, width), &self.q, width);
        traversal.parts = traversal.tiling.parts(traversal.units(), traversal.others);
        traversal.interleaves = traversal.parts == 1 && self.q.is_interleaved();
        let sums = traversal.allocate(program, &outputs[0].with_shape([rows, traversal.parts, width]))?;
        let softmax = program.allocate(&outputs[1].with_shape([traversal.slices, rows, traversal.parts, 2]))?;
        self.run(program, &traversal, |kernel| {
            let kernel = self.bind_offset(kernel).param("y_width", width).param("result_rows", rows * traversal.parts);
            bind_results(kernel, &[("y", &sums)]).output("softmax", &softmax)
        })?;
        if traversal.parts == 1 {
            let mut order: Vec<_> = (0..outputs[0].rank()).collect();
            if traversal.interleaves {
                order.swap(outputs[0].rank() - 3, outputs[0].rank() - 2);
            }
            let stored = outputs[0].with_shape(Layout::dense(&outputs[0].shape).permute(&order).shape);
            let y = program.narrowed(sums.with_layout(Layout::dense(&stored.shape)), stored.dtype)?;
            return Ok(vec![
                y.with_layout(y.layout.permute(&order)),
                softmax.with_layout(Layout::dense(&outputs[1].shape)),
            ]);
        }
        let (y, joined) = (program.allocate(&outputs[0].with_dtype(DType::F32))?, program.allocate(&outputs[1])?);
        LineKernel::reduce(ROW_KERNELS, "parts", "parts").launch(program, &sums, &[1], |kernel| {
            kernel.param("width", Divisor(width)).input("parts", &softmax).output("y", &y).output("softmax", &joined)
        })?;
        Ok(vec![program.narrowed(y, outputs[0].dtype)?, joined])
    }

    /// From the forward results and the gradient of the first, that gradient's rows, and what the backward kernels need of
    /// each query.
    pub fn gather_statistics(&self, program: &mut Program, saved: [&Operand; 3]) -> Result<(Rows, Operand)> {
        let ([y, softmax, grad], sizes) = (saved, self.sizes);
        let (y, grad) = (Rows::new(program, y)?, Rows::new(program, grad)?);
        let statistics = program.allocate(&TensorType::new(DType::I32, [sizes.rows(), 4]))?;
        let kernel = Kernel::threads(ROW_KERNELS, "gather_statistics", sizes.rows())
            .include(FLASH)
            .param("width", grad.width)
            .param("queries", Divisor(sizes.queries))
            .param("heads", Divisor(sizes.heads))
            .input("softmax", softmax)
            .output_quads("statistics", &statistics);
        program.launch(self.bind_offset(grad.bind(y.bind(kernel, "y", "y_strides"), "grad", "grad_strides")))?;
        Ok((grad, statistics))
    }

    pub fn backward(&self, program: &mut Program, saved: [&Operand; 3], types: &[TensorType]) -> Result<Vec<Operand>> {
        if saved[0].count() == 0 {
            return Ok(zeros(types));
        }
        let ((grad, statistics), sizes) = (self.gather_statistics(program, saved)?, self.sizes);
        let with_statistics = |kernel: Kernel| {
            let kernel = kernel.function("OFFSET", &["offset_saved"]).param("y_width", sizes.width);
            kernel.input_quads("statistics", &statistics)
        };

        let tiling = AttentionTiling::blocks(program.target.tiles, sizes.width);
        let traversal = self.by_queries("attend_backward", tiling, &grad, sizes.width);
        let of_q = traversal.allocate(program, &types[0])?;
        self.run(program, &traversal, |kernel| bind_results(with_statistics(kernel), &[("y", &of_q)]))?;

        let columns = sizes.width.max(sizes.value_width);
        let tiling = AttentionTiling::blocks(program.target.tiles, columns);
        let traversal = Traversal {
            tiling,
            by_keys: true,
            own: traversal.other,
            other: traversal.own,
            others: sizes.queries,
            streamed_heads: sizes.sharing(),
            slices: tiling.slices(columns),
            ..traversal
        };
        let (of_k, of_v) = (traversal.allocate(program, &types[1])?, traversal.allocate(program, &types[2])?);
        self.run(program, &traversal, |kernel| {
            bind_results(with_statistics(kernel), &[("y", &of_k), ("y_pair", &of_v)])
        })?;
        [of_q, of_k, of_v].into_iter().zip(types).map(|(sums, ty)| program.narrowed(sums, ty.dtype)).collect()
    }
}
