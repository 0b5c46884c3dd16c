//! Which pixels a point reads, and with what weights.

use smallvec::{SmallVec, smallvec};

use super::options::{SampleMode, SamplePadding};
use crate::host::HostArray;
use crate::layout::Shape;
use crate::program::{Kernel, Operand};
use crate::wgsl::Divisor;

/// A cubic's fourth derivative is zero, and so are all after it.
const HIGHEST_ORDER: u32 = 4;

/// Places stop here, so that an infinite one has a fraction.
const FARTHEST: f64 = (1 << 30) as f64;

const KEYS_A: f64 = -0.75;
/// The two pieces of Keys' kernel, from the constant term up.
const KEYS_NEAR: [f64; 4] = [1.0, 0.0, -(KEYS_A + 3.0), KEYS_A + 2.0];
const KEYS_FAR: [f64; 4] = [-4.0 * KEYS_A, 8.0 * KEYS_A, -5.0 * KEYS_A, KEYS_A];

/// What a point's coordinates count in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Coordinates {
    Pixels,
    /// From -1 to 1 between the centres of the outer pixels.
    Corners,
    /// From -1 to 1 between the image's edges.
    Edges,
}

/// An interpolation, or one of its derivatives by the point.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sampling {
    /// The op that the user called.
    pub name: &'static str,
    pub mode: SampleMode,
    pub padding: SamplePadding,
    pub coordinates: Coordinates,
    /// Of an image, in a point's order: the width first.
    pub sizes: Shape,
    /// How often it is differentiated by each coordinate.
    pub orders: [u32; 3],
}

/// A pixel's position in its plane, if it is inside, and its weight.
type PixelWeight = (Option<usize>, f64);

impl Sampling {
    /// The taps along an axis.
    pub fn width(&self) -> usize {
        match self.mode {
            SampleMode::Nearest => 1,
            SampleMode::Linear => 2,
            SampleMode::Cubic => 4,
        }
    }

    pub fn taps(&self) -> usize {
        self.width().pow(self.sizes.len() as u32)
    }

    pub fn pixels(&self) -> usize {
        self.sizes.iter().product()
    }

    pub fn differentiated(&self, axis: usize) -> Self {
        let mut derivative = self.clone();
        derivative.orders[axis] = HIGHEST_ORDER.min(self.orders[axis] + 1);
        derivative
    }

    /// How far -1 and 1 lie outside the centres of the outer pixels.
    fn margin(&self) -> f64 {
        if self.coordinates == Coordinates::Edges { 0.5 } else { 0.0 }
    }

    /// Adds what `point_taps` in the shader reads.
    pub fn describe(&self, kernel: Kernel, places: &Operand, images: &Operand, image_count: usize) -> Kernel {
        let size = |axis: usize| self.sizes.get(axis).map_or(1, |&size| size as u32);
        let [x, y, z] = self.orders;
        kernel
            .param("sizes", [size(0), size(1), size(2), self.pixels() as u32])
            .param("orders", [x, y, z, 0])
            .param("points", Divisor(places.shape()[1]))
            .param("axes", self.sizes.len())
            .param("layers", self.taps() / self.width().pow(2))
            .param("padding", self.padding as u32)
            .param("is_normalized", u32::from(self.coordinates != Coordinates::Pixels))
            .param("margin", self.margin() as f32)
            .param("image_count", image_count)
            .input("places", places)
            .input("images", &images.bits())
    }

    /// The taps of a point in row-major order, for the references.
    pub fn taps_of(&self, places: &HostArray, point: usize) -> SmallVec<[PixelWeight; 16]> {
        let axes = self.sizes.len();
        let coordinate = |axis: usize| places.get(point * axes + axis).float();
        let is_lost = (0..axes).any(|axis| coordinate(axis).is_nan());
        (0..axes).rev().fold(smallvec![(Some(0), if is_lost { f64::NAN } else { 1.0 })], |outer, axis| {
            let along = self.axis_taps(if is_lost { 0.0 } else { coordinate(axis) }, axis);
            let join = |(row, outer): PixelWeight, (pixel, weight): PixelWeight| {
                (row.zip(pixel).map(|(row, pixel)| row * self.sizes[axis] + pixel), outer * weight)
            };
            outer.iter().flat_map(|&outer| along.iter().map(move |&tap| join(outer, tap))).collect()
        })
    }

    fn axis_taps(&self, coordinate: f64, axis: usize) -> SmallVec<[PixelWeight; 4]> {
        let (size, order) = (self.sizes[axis] as f64, self.orders[axis]);
        let coordinate = coordinate.clamp(-FARTHEST, FARTHEST);
        let (place, scale) = match self.coordinates {
            Coordinates::Pixels => (coordinate, 1.0),
            Coordinates::Corners => ((coordinate + 1.0) * (size - 1.0) / 2.0, (size - 1.0) / 2.0),
            Coordinates::Edges => (((coordinate + 1.0) * size - 1.0) / 2.0, size / 2.0),
        };
        let place = place.clamp(-FARTHEST, FARTHEST);
        let inside = |pixel: f64| (0.0..size).contains(&pixel).then_some(pixel as usize);
        // The kernel is a polynomial in the distance from the tap, which grows with the place for taps before it.
        let weight = |kernel: [f64; 4], place: f64, pixel: f64, slope: f64| {
            let away = if pixel <= place { slope } else { -slope };
            derivative(kernel, order, (place - pixel).abs()) * away.powi(order as i32)
        };
        let (moved, slope) = self.padded(place, size);
        match self.mode {
            SampleMode::Nearest => smallvec![(inside(moved.round_ties_even()), f64::from(order == 0))],
            SampleMode::Linear => [moved.floor(), moved.floor() + 1.0]
                .map(|pixel| (inside(pixel), weight([1.0, -1.0, 0.0, 0.0], moved, pixel, scale * slope)))
                .into_iter()
                .collect(),
            SampleMode::Cubic => [(-1.0, KEYS_FAR), (0.0, KEYS_NEAR), (1.0, KEYS_NEAR), (2.0, KEYS_FAR)]
                .map(|(offset, kernel)| (place.floor() + offset, kernel))
                .map(|(pixel, kernel)| (inside(self.padded(pixel, size).0), weight(kernel, place, pixel, scale)))
                .into(),
        }
    }

    /// Where padding moves a place, and the slope of that.
    fn padded(&self, place: f64, size: f64) -> (f64, f64) {
        let (low, span) = (-self.margin(), size - 1.0 + 2.0 * self.margin());
        let (place, slope) = match self.padding {
            SamplePadding::Zeros => return (place, 1.0),
            SamplePadding::Reflect if span > 0.0 => {
                let rest = (place - low).rem_euclid(span);
                let is_upright = (place - low).div_euclid(span) % 2.0 == 0.0;
                if is_upright { (low + rest, 1.0) } else { (low + span - rest, -1.0) }
            }
            _ => (place, 1.0),
        };
        (place.clamp(0.0, size - 1.0), if 0.0 < place && place < size - 1.0 { slope } else { 0.0 })
    }
}

fn derivative(polynomial: [f64; 4], order: u32, x: f64) -> f64 {
    let falling_factorial = |power: u32| f64::from((power + 1 - order..=power).product::<u32>());
    (order..4).map(|power| polynomial[power as usize] * falling_factorial(power) * x.powi((power - order) as i32)).sum()
}
