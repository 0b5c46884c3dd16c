//! The host's decoder of each format. It goes weight by weight, so it shares no trick with the shaders.

use half::{bf16, f16};

use super::Quantization;
use crate::host::HostArray;

/// Fills `weights` with whole blocks of `planes`, from the weight at `start` on.
pub(super) fn decode(format: Quantization, planes: &[HostArray], start: usize, weights: &mut [f32]) {
    let (size, parts) = (format.block_size(), format.planes());
    for (block, weights) in (start / size..).zip(weights.chunks_exact_mut(size)) {
        let [codes, header] = [0, 1].map(|at| {
            let bytes = |count: usize| &planes[at].bytes()[block * count..][..count];
            parts.get(at).map_or(&[][..], |part| bytes(part.bytes.len()))
        });
        decode_block(format, codes, header, weights);
    }
}

fn decode_block(format: Quantization, codes: &[u8], header: &[u8], weights: &mut [f32]) {
    let half = |at: usize| f16::from_le_bytes([header[at], header[at + 1]]).to_f32();
    // In a block of 32, byte i holds weights i and i + 16. Fifth bits are in the header, in the weights' order.
    let four_bits = |i: usize| field(codes[i % 16], 4, i / 16);
    let five_bits = |i: usize, at: usize| four_bits(i) + 16.0 * field(header[at + i / 8], 1, i % 8);
    // In Q4_K and Q5_K, each 32 bytes hold two sub-blocks of 32, one in either nibble.
    let sub_block_bits = |i: usize, at: usize| field(codes[at + i / 64 * 32 + i % 32], 4, i / 32 % 2);
    let in_sub_block = |i: usize, code: f32| {
        let [scale, minimum] = sub_block_factors(&header[4..], i / 32);
        half(0) * f32::from(scale) * code - half(2) * f32::from(minimum)
    };
    for (i, weight) in weights.iter_mut().enumerate() {
        *weight = match format {
            Quantization::F16 => f16::from_le_bytes([codes[0], codes[1]]).to_f32(),
            Quantization::BF16 => bf16::from_le_bytes([codes[0], codes[1]]).to_f32(),
            Quantization::Q4_0 => half(0) * (four_bits(i) - 8.0),
            Quantization::Q4_1 => half(0) * four_bits(i) + half(2),
            Quantization::Q5_0 => half(0) * (five_bits(i, 2) - 16.0),
            Quantization::Q5_1 => half(0) * five_bits(i, 4) + half(2),
            Quantization::Q8_0 => half(0) * f32::from(codes[i] as i8),
            Quantization::Q4K => in_sub_block(i, sub_block_bits(i, 0)),
            // The first 32 bytes hold the fifth bits, one sub-block in each bit.
            Quantization::Q5K => in_sub_block(i, sub_block_bits(i, 32) + 16.0 * field(codes[i % 32], 1, i / 32)),
            // Each 128 weights have 64 bytes of nibbles, and 32 of their upper two bits after all nibbles.
            Quantization::Q6K => {
                let low = field(codes[i / 128 * 64 + i % 64], 4, i / 64 % 2);
                let high = field(codes[128 + i / 128 * 32 + i % 32], 2, i / 32 % 4);
                half(16) * f32::from(header[i / 16] as i8) * (low + 16.0 * high - 32.0)
            }
        };
    }
}

/// Field number `index` of `byte`, whose fields have `width` bits.
fn field(byte: u8, width: usize, index: usize) -> f32 {
    f32::from((byte >> (width * index)) & ((1 << width) - 1))
}

/// The 6-bit scale and minimum of a sub-block, from the 12 bytes that hold all eight. The first four have the low bits
/// of a byte each. The others have a nibble, and the spare bits of those bytes.
fn sub_block_factors(bytes: &[u8], sub_block: usize) -> [u8; 2] {
    [0, 1].map(|factor| {
        let own = bytes[4 * factor + sub_block % 4];
        if sub_block < 4 { own & 63 } else { ((bytes[4 + sub_block] >> (4 * factor)) & 15) | ((own >> 6) << 4) }
    })
}
