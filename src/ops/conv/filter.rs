//! The weights of an average pool or a resize along one axis, for the host and for `shaders/conv/resample.wgsl`.

use super::band::{Band, in_lowest_terms};
use super::window::{Window, adaptive_window};

/// What a resize makes coincide in the two images.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Align {
    /// Their outer edges, as most image libraries do.
    Edges,
    /// The centres of their corner pixels: PyTorch's `align_corners=True`.
    Corners,
    /// The centres of their first pixels, so pixel `i` reads position `i * old / new`: MindSpore's
    /// `half_pixel_centers=False`.
    Origins,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Filter {
    Average {
        window: Window,
        count_padding: bool,
    },
    Adaptive,
    Nearest(Align),
    Linear(Align),
    Cubic(Align),
    /// The antialiasing kernels. The caller divides by the sum of their weights, which is only near 1.
    WideLinear,
    WideCubic,
}

impl Filter {
    /// Its function in the shader.
    pub fn weight(self) -> &'static str {
        match self {
            Self::Average { .. } | Self::Nearest(_) => "weight_in_window",
            Self::Adaptive => "weight_in_span",
            Self::Linear(_) => "weight_by_distance",
            Self::Cubic(_) => "weight_by_cubic",
            Self::WideLinear => "weight_by_wide_tent",
            Self::WideCubic => "weight_by_wide_cubic",
        }
    }

    fn align(self) -> Align {
        if let Self::Nearest(align) | Self::Linear(align) | Self::Cubic(align) = self { align } else { Align::Edges }
    }

    /// How many pixels a kernel reaches each way, before it is widened.
    fn radius(self) -> i64 {
        if matches!(self, Self::Cubic(_) | Self::WideCubic) { 2 } else { 1 }
    }

    fn is_wide(self) -> bool {
        matches!(self, Self::WideLinear | Self::WideCubic)
    }

    /// The height of an interpolating kernel at a distance of `t`. The cubic is Keys'.
    fn height(self, t: f64) -> f64 {
        let a = if self.is_wide() { -0.5 } else { -0.75 };
        match t {
            _ if self.radius() == 1 => (1.0 - t).max(0.0),
            ..1.0 => (a + 2.0) * t.powi(3) - (a + 3.0) * t * t + 1.0,
            ..2.0 => a * (t.powi(3) - 5.0 * t * t + 8.0 * t - 4.0),
            _ => 0.0,
        }
    }
}

/// The map along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct AxisMap {
    pub filter: Filter,
    pub input: usize,
    pub output: usize,
}

impl AxisMap {
    /// The inputs of one output, with their weights. One at an end may come several times.
    pub fn taps(self, at: usize) -> impl Iterator<Item = (usize, f64)> {
        let Self { filter, input, output } = self;
        let (mut position, mut stretch) = (0.0, 1.0);
        let alike = |first: usize, count: usize, among| (first as i64..(first + count) as i64, Some(among as f64));
        let (inputs, shared_among) = match filter {
            Filter::Average { window, count_padding } => {
                let taps = window.taps(at, input);
                let padded = window.size.min(input + 2 * window.padding[0] - at * window.stride);
                alike(window.input(at, taps.start), taps.len(), if count_padding { padded } else { taps.len() })
            }
            Filter::Adaptive => {
                let window = adaptive_window(at, input, output);
                alike(window.start, window.len(), window.len())
            }
            Filter::Nearest(align) => {
                let [at, from, to] = [at, input, output].map(|n| n as u64);
                let nearest = match align {
                    Align::Edges => (2 * at + 1) * from / (2 * to),
                    Align::Corners => (2 * at * (from - 1) + to - 1) / (2 * (to - 1)).max(1),
                    Align::Origins => at * from / to,
                };
                alike(nearest as usize, 1, 1)
            }
            _ => {
                let [at, from, to] = [at, input, output].map(|n| n as f64);
                position = match filter.align() {
                    Align::Edges => (at + 0.5) * from / to - 0.5,
                    Align::Corners => at * (from - 1.0) / (to - 1.0).max(1.0),
                    Align::Origins => at * from / to,
                };
                stretch = if filter.is_wide() { (from / to).max(1.0) } else { 1.0 };
                let reach = filter.radius() as f64 * stretch;
                let (first, last) = ((position - reach).ceil() as i64, (position + reach).floor() as i64);
                // A wide kernel is cut off at the ends, where the others repeat the last pixel.
                (if filter.is_wide() { first.max(0)..(last + 1).min(input as i64) } else { first..last + 1 }, None)
            }
        };
        let weight = move |tap: i64| match shared_among {
            Some(count) => 1.0 / count,
            None => filter.height((position - tap as f64).abs() / stretch) / stretch,
        };
        inputs.map(move |tap| (tap.clamp(0, input as i64 - 1) as usize, weight(tap))).filter(|tap| tap.1 != 0.0)
    }

    /// `[scale, shift, unit]`: an output lies at `(output * scale + shift) / unit` among the inputs.
    fn line(self) -> [i64; 3] {
        let Self { filter, input, output } = self;
        let through_zero = |[from, to]: [i64; 2]| [from, 0, to];
        match (filter.align(), in_lowest_terms(input, output)) {
            (Align::Corners, _) if input > 1 => through_zero(in_lowest_terms(input - 1, (output - 1).max(1))),
            (Align::Origins, ratio) => through_zero(ratio),
            (_, [from, to]) => [2 * from, from - to, 2 * to],
        }
    }

    /// The inputs that each output reads, and what the weight function of the shader takes.
    pub fn on_device(self) -> (Band, [u32; 4]) {
        let Self { filter, input, output } = self;
        match filter {
            Filter::Average { window, count_padding } => {
                let padding = window.padding[0];
                let (first, end) = if count_padding { (0, input + 2 * padding) } else { (padding, input + padding) };
                (window.band(), [window.stride, window.size, first, end].map(|n| n as u32))
            }
            Filter::Adaptive => {
                let band = Band::adaptive(input, output);
                (band, band.ratio())
            }
            Filter::Nearest(align) => {
                let [scale, shift, unit] = match self.line() {
                    line if align == Align::Origins => line,
                    [scale, shift, unit] => [2 * scale, 2 * shift + unit, 2 * unit],
                };
                // A window of one pixel, so every weight is 1.
                (Band { scale, unit, low: -shift, high: unit - 1 - shift }, [0, 1, 0, 1])
            }
            _ => {
                let [scale, shift, unit] = self.line();
                let width = if filter.is_wide() { scale.max(unit) } else { unit };
                // At an unchanged size the neighbours weigh nothing, and an infinite one would give NaN.
                let reach = if input == output { 0 } else { filter.radius() * width - 1 };
                let last = if filter.is_wide() { width } else { input as i64 - 1 };
                let band = Band { scale, unit, low: -reach - shift, high: reach - shift };
                (band, [scale, shift, unit, last].map(|n| n as u32))
            }
        }
    }

    /// A map with the same shader that leaves an axis of `size` as it is.
    pub fn identity(self, size: usize) -> Self {
        let filter = match self.filter {
            Filter::Average { count_padding, .. } => Filter::Average { window: Window::IDENTITY, count_padding },
            other => other,
        };
        Self { filter, input: size, output: size }
    }
}
