//! Whether decoding costs what the cache holds, rather than what it could hold.

use wspore::nn::{Cell, KvCache, MultiheadAttention};
use wspore::{DType, Device, Generator, Tensor, jit};

use crate::common::Outcome;
use crate::common::options::Options;
use crate::common::timing::{median, timed, wants_more};
use crate::measure::profile;

const WIDTH: usize = 256;
const HEADS: usize = 4;
pub const TOKENS: usize = 16;
const CAPACITIES: [usize; 2] = [128, 32768];

/// A compiled `MultiheadAttention::decode` of one token, with a cache of this capacity.
pub struct Decoding {
    pub capacity: usize,
    pub warm_ms: f64,
    pub peak_bytes: Option<u64>,
}

pub fn measure(options: &Options) -> Outcome<[Decoding; 2]> {
    let [short, long] = CAPACITIES.map(Decoder::new);
    let decoders = [short?, long?];
    let mut times = [Vec::new(), Vec::new()];
    // The capacities take turns, so that other work on the machine slows both alike.
    while times.iter().all(|times| wants_more(times, options)) {
        for (decoder, times) in decoders.iter().zip(&mut times) {
            times.push(decoder.sequence_ms()?);
        }
    }
    let [short, long] = [0, 1].map(|i| -> Outcome<_> {
        let decoder = &decoders[i];
        let peak_bytes = profile(&decoder.device, || (decoder.step)(0))?.map(|profile| profile.peak_bytes());
        Ok(Decoding { capacity: CAPACITIES[i], warm_ms: median(times[i].clone()) / TOKENS as f64, peak_bytes })
    });
    Ok([short?, long?])
}

struct Decoder {
    device: Device,
    /// Decodes the token at a position.
    step: Box<dyn Fn(usize) -> wspore::Result<Tensor>>,
    cache: KvCache,
    /// The last token's result, from causal attention over the whole sequence with no cache.
    expected: Vec<f32>,
}

impl Decoder {
    fn new(capacity: usize) -> Outcome<Self> {
        let device = Device::auto()?;
        let random = Generator::new(0, &device)?;
        let attention = MultiheadAttention::new(WIDTH, HEADS, &random)?.causal(true);
        let sequence = random.normal([1, TOKENS, WIDTH], 0.0, 1.0, DType::F32)?;
        let expected = attention.construct(&sequence)?.at(-1, 1)?.to_vec()?;
        let tokens = sequence.chunk(TOKENS, 1)?;
        let cache = attention.cache(1, capacity)?;
        let shared = cache.clone();
        let decode = jit(move |x: Tensor| attention.decode(&x, &shared)).strict(true);
        let step = Box::new(move |position: usize| decode.call(tokens[position].clone()));
        let decoder = Self { device, step, cache, expected };
        // This one records, and builds the pipelines.
        decoder.sequence_ms()?;
        Ok(decoder)
    }

    /// Times the first tokens of a sequence, and checks the last of them.
    fn sequence_ms(&self) -> Outcome<f64> {
        self.cache.clear()?;
        self.device.synchronize()?;
        let (last, ms) = timed(|| {
            let mut last = None;
            for position in 0..TOKENS {
                last = Some((self.step)(position)?);
                // Each token of a real sequence waits for the one before.
                self.device.synchronize()?;
            }
            Ok(last.ok_or("there are no tokens")?)
        })?;
        let agrees = last.to_vec::<f32>()?.iter().zip(&self.expected).all(|(got, want)| (got - want).abs() <= 1e-4);
        if agrees { Ok(ms) } else { Err("decoding differs from attention over the whole sequence".into()) }
    }
}
