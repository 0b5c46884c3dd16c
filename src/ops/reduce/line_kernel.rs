//! Launches the kernels that are written in the frame of `shaders/reduce/line_kernel.wgsl`.

use super::Lines;
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::TensorType;
use crate::program::{Kernel, Operand, Program, Target, Tiles};
use crate::wgsl::{Divisor, Source, source};

/// The folds of floats that every line kernel may use.
pub(crate) const STATISTICS: Source = source!("reduce/statistics.wgsl");
/// The most quads that a lane adds up in a row. Rounding error sets this, well inside the loop budget.
const MOST_QUADS: usize = 512;
/// The most kept axes, and the most folded ones, once neighbours are joined. No dense tensor has more.
const MOST_AXES: usize = 4;
/// Smaller tensors all share one pipeline, whatever their sizes.
const LEAST_WHOLE: usize = 1024;
/// About how many subgroups, each with a load in flight, keep a GPU's memory busy.
const BUSY_SUBGROUPS: usize = 2048;
/// The most quads of a line that one subgroup takes where there are that many: if it only folds them, and if it comes
/// back to map them, which it should find in the cache.
const SUBGROUP_QUADS: [usize; 2] = [1024, 256];

/// A fold of each line, and what is then done with its state: one dispatch, or two for long lines.
#[derive(Clone, Copy)]
pub(crate) struct LineKernel<'a> {
    source: Source,
    fold: &'static str,
    op: &'static str,
    state: DType,
    /// What an op that maps writes, laid out as `x` is.
    mapped: Option<&'a Operand>,
}

impl<'a> LineKernel<'a> {
    /// Calls `op`'s `store` once for each line. `x` may be any view, and is read where it lies.
    pub fn reduce(source: Source, fold: &'static str, op: &'static str) -> Self {
        Self { source, fold, op, state: DType::F32, mapped: None }
    }

    /// Calls `op`'s `apply` on each element, to fill `y`. `x` is made dense, so its positions are those of other
    /// operands too.
    pub fn reduce_then_map(source: Source, fold: &'static str, op: &'static str, y: &'a Operand) -> Self {
        Self { mapped: Some(y), ..Self::reduce(source, fold, op) }
    }

    /// For a fold whose state is not four `f32`.
    pub fn state(self, state: DType) -> Self {
        Self { state: state.wide(), ..self }
    }

    /// Folds `x` along `axes`. `bind` adds the op's other operands and its parameters.
    pub fn launch(
        self,
        program: &mut Program,
        x: &Operand,
        axes: &[usize],
        bind: impl Fn(Kernel) -> Kernel,
    ) -> Result<()> {
        let view = Lines::of_view(&x.layout, axes);
        let maps = self.mapped.is_some();
        let needs_dense = maps || view.kept.len().max(view.folded.len()) > MOST_AXES;
        let x = if needs_dense { program.aligned(x)? } else { program.stored(x)? };
        let lines = Lines::of_view(&x.layout, axes);
        if lines.count() == 0 {
            return Ok(());
        }
        let may_be_whole = x.count() >= LEAST_WHOLE && x.layout.offset.is_multiple_of(4);
        // The plain fold keeps the components of a quad apart, so they may belong to different lines.
        let may_go_abreast = may_be_whole && self.fold == "plain" && program.target.tiles == Tiles::Hardware;
        let abreast = lines.abreast().filter(|lines| may_go_abreast && lines.folded.len() <= MOST_AXES);
        let is_abreast = abreast.is_some();
        let layout = TeamLayout::new(abreast.unwrap_or(lines), program.target, maps, is_abreast);
        let is_whole = may_be_whole && layout.lines.are_whole_quads();
        let conclude = match (maps, is_abreast) {
            (true, _) => "conclude_by_mapping",
            (false, true) => "conclude_abreast",
            (false, false) => "conclude_by_storing",
        };

        let in_subgroups = program.target.subgroup_sizes.is_some()
            && program.target.tiles == Tiles::Hardware
            && self.state.size() == 4;
        let kernel = |function, parts: usize| {
            let kernel =
                Kernel::groups(source!("reduce/line_kernel.wgsl"), function, layout.groups() * parts, layout.lanes)
                    .include(STATISTICS)
                    .include(self.source)
                    .function("FOLD", &[self.fold])
                    .function("OP", &[self.op])
                    .function("CONCLUDE", &[conclude])
                    .flag("MAPS", maps)
                    .flag("ONE_RUN", is_whole && layout.lines.folded.len() == 1)
                    .unrolled("FOUR", 4)
                    .flag("WHOLE", is_whole)
                    .class("T", x.dtype)
                    .class("S", self.state)
                    .param("phase", x.layout.offset % 4)
                    .view_quads("x", &x);
            let kernel = match self.mapped {
                Some(y) if is_whole => kernel.function("WRITE", &["write_vector"]).output_quads("y", y),
                Some(y) => kernel.function("WRITE", &["write_elements"]).output("y", y),
                None => kernel.fusible("x"),
            };
            let kernel = match in_subgroups {
                true => kernel
                    .include(source!("reduce/subgroups.wgsl"))
                    .function("POOL", &["pool_team_in_subgroups"])
                    .in_subgroups(),
                false => kernel.function("POOL", &["pool_team"]),
            };
            bind(layout.describe(kernel))
        };
        if layout.parts == 1 {
            return program.launch(kernel("sweep_lines", 1));
        }
        let partials = program.allocate(&TensorType::new(self.state, [layout.lines.count(), layout.parts, 4]))?;
        program.launch(kernel("sweep_parts", layout.parts).without_outputs().output_quads("partials", &partials))?;
        let parts = if maps { layout.parts } else { 1 };
        program.launch(kernel("sweep_partials", parts).input_quads("partials", &partials))
    }
}

/// How lines are shared out among lanes.
struct TeamLayout {
    lines: Lines,
    /// The size and stride of the innermost folded axis.
    run: (usize, isize),
    /// The quads in a line.
    quads: usize,
    lanes: usize,
    /// The lanes that share a line, or a part of one. It is a power of two.
    team: usize,
    parts: usize,
    /// Whether neighbouring lanes take neighbouring lines, as they should where those are closer than elements are.
    is_across: bool,
    /// Whether a team's members interleave their quads, which a GPU coalesces. A CPU's cache prefers a stretch each.
    interleaves: bool,
}

impl TeamLayout {
    fn new(lines: Lines, target: &Target, maps: bool, is_abreast: bool) -> Self {
        let (tiles, run) = (target.tiles, lines.folded.last().copied().unwrap_or((1, 1)));
        let quads = lines.length() / run.0.max(1) * run.0.div_ceil(4);
        let neighbours = lines.kept.last().filter(|kept| is_abreast || kept.1.unsigned_abs() < run.1.unsigned_abs());
        let (lanes, lanes_in_step) = (tiles.tuning().line_lanes, tiles.tuning().simd_lanes);
        // Lanes that take a quad each fill a cache line with a quarter as many.
        let side_by_side = if is_abreast { lanes_in_step / 4 } else { lanes_in_step };
        let widest = lanes / neighbours.map_or(1, |kept| kept.0.next_power_of_two().min(side_by_side));
        let team = match tiles {
            Tiles::Hardware if neighbours.is_some() => quads.div_ceil(4),
            // One subgroup to a line needs no barrier, so more share it only if it is long or there are few.
            Tiles::Hardware => {
                let subgroup = target.subgroup_sizes.map_or(lanes_in_step, |[_, most]| most.min(lanes_in_step));
                let subgroups = (BUSY_SUBGROUPS / lines.count()).max(quads.div_ceil(SUBGROUP_QUADS[usize::from(maps)]));
                quads.div_ceil(4).min(subgroup * subgroups)
            }
            // Barriers are slow here, so lanes share a line only if it is long or there are few.
            Tiles::Software => quads.div_ceil(MOST_QUADS).max((1024 / lines.count()).min(quads / 64)),
        };
        let team = team.next_power_of_two().min(widest);
        let (is_across, interleaves) = (neighbours.is_some(), tiles == Tiles::Hardware);
        let mut layout = Self { lines, run, quads, lanes, team, parts: 1, is_across, interleaves };
        let each = layout.each();
        layout.parts = each.div_ceil(MOST_QUADS).max(1);
        if tiles == Tiles::Hardware && team == widest && each > 64 {
            // Enough workgroups to fill a GPU, but not so many that merging their states outweighs the fold.
            layout.parts = layout.parts.max((1024 / layout.groups()).min(each / 16).min(quads.isqrt()));
        }
        layout
    }

    /// The quads of each lane.
    fn each(&self) -> usize {
        self.quads.div_ceil(self.team * self.parts)
    }

    /// The workgroups that cover one part of every line.
    fn groups(&self) -> usize {
        self.lines.count().div_ceil(self.lanes / self.team)
    }

    fn describe(&self, kernel: Kernel) -> Kernel {
        let Self { lines, run, team, .. } = self;
        let teams = self.lanes / team;
        let (member_shift, team_shift) = if self.is_across { (teams.ilog2(), 0) } else { (0, team.ilog2()) };
        let (member_step, quad_step) = if self.interleaves { (1, *team) } else { (self.each(), 1) };
        let outer = &lines.folded[..lines.folded.len().saturating_sub(1)];
        kernel
            .param("lines", lines.count())
            .param("parts", self.parts)
            .param("team", *team)
            .param("teams", teams)
            .param("member_shift", member_shift)
            .param("team_shift", team_shift)
            .param("quads", self.quads)
            .param("each", self.each())
            .param("member_step", member_step)
            .param("quad_step", quad_step)
            .param("run_length", run.0)
            .param("stride", run.1 as u32)
            .param("kept_rank", lines.kept.len())
            .param("outer_rank", outer.len())
            .param("groups_per_part", Divisor(self.groups()))
            .param("run_quads", Divisor(run.0.div_ceil(4)))
            .param("kept", &innermost_first::<MOST_AXES>(&lines.kept)[..])
            .param("outer", &innermost_first::<{ MOST_AXES - 1 }>(outer)[..])
    }
}

/// `(size, stride)` of at most `N` axes, as `walk_axis` takes them.
pub(crate) fn innermost_first<const N: usize>(axes: &[(usize, isize)]) -> [[u32; 4]; N] {
    let mut axes = axes.iter().rev().copied();
    std::array::from_fn(|_| {
        let (size, stride) = axes.next().unwrap_or((1, 0));
        Divisor(size).with_stride(stride)
    })
}
