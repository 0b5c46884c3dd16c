//! The numbers that suit each kind of adapter. None changes what is computed, beyond the order of a sum. The shapes of
//! tiles belong with their kernels, in each family's `tiling.rs`.

/// Which family of kernels and tile sizes a device uses. Both give right results on any adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tiles {
    /// For GPUs: wide workgroups that share memory and read adjacent elements.
    Hardware,
    /// For adapters that run on the CPU: large register tiles and few barriers.
    Software,
}

pub(crate) struct Tuning {
    /// How many lanes run in step.
    pub simd_lanes: usize,
    /// About how many workgroups keep the adapter busy.
    pub busy_groups: usize,
    /// The quads that an invocation of a light map takes. On a software adapter, starting an invocation is a good part
    /// of what one quad costs, and more than two would slow compiling.
    pub light_map_quads: u32,
    /// The workgroup size of a line kernel.
    pub line_lanes: usize,
    /// The elements that one invocation scans in a row.
    pub scan_run: usize,
    /// How many lanes interleave their pieces, where a gather or scatter moves four quads a lane. With a cache line each,
    /// a software adapter's lanes wait for their random rows at the same time. A GPU's should touch neighbouring quads.
    pub piece_lanes: usize,
    /// A product with at most this many columns is transposed, because the kernels want the short side as their rows.
    pub narrow_product: usize,
    /// How many blocks of queries keep attention busy.
    pub busy_query_blocks: usize,
}

const HARDWARE: Tuning = Tuning {
    simd_lanes: 32,
    busy_groups: 256,
    light_map_quads: 1,
    line_lanes: 256,
    scan_run: 64,
    piece_lanes: 4,
    narrow_product: 16,
    busy_query_blocks: 256,
};

const SOFTWARE: Tuning = Tuning {
    simd_lanes: 8,
    busy_groups: 16,
    light_map_quads: 2,
    line_lanes: 64,
    scan_run: 256,
    piece_lanes: 1,
    narrow_product: 31,
    busy_query_blocks: 8,
};

impl Tiles {
    pub(crate) const fn tuning(self) -> &'static Tuning {
        match self {
            Self::Hardware => &HARDWARE,
            Self::Software => &SOFTWARE,
        }
    }
}

/// How many shapes of tile a product can be given.
pub(crate) const CHOICES: usize = 3;

/// The classes of products that may each have their own shape of tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProductSize {
    Small,
    Medium,
    Large,
}

impl ProductSize {
    pub const ALL: [Self; 3] = [Self::Small, Self::Medium, Self::Large];

    /// For a result of so many tiles of 64 x 64.
    pub fn of(tiles: usize) -> Self {
        match tiles {
            ..48 => Self::Small,
            48..512 => Self::Medium,
            _ => Self::Large,
        }
    }
}

/// The shape of tile that was found fastest for each [`ProductSize`], by its number below [`CHOICES`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Choices(pub [Option<usize>; 3]);

impl Choices {
    pub fn of(self, size: ProductSize) -> Option<usize> {
        self.0[size as usize]
    }
}
