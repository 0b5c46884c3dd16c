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
    /// The median of all tokens.
    pub warm_ms: f64,
    /// The median of the tokens that follow a `clear`, which the other median would hide.
    pub first_ms: f64,
    pub peak_bytes: Option<u64>,
}

pub fn measure(options: &Options) -> Outcome<[Decoding; 2]> {
    let [short, long] = CAPACITIES.map(Decoder::new);
    let decoders = [short?, long?];
    let (mut rounds, mut times) = (Vec::new(), [Vec::new(), Vec::new()]);
    // The capacities take turns, so that other work on the machine slows both alike.
    while wants_more(&rounds, options) {
        let round = || decoders.iter().zip(&mut times).try_for_each(|(decoder, times)| decoder.time_sequence(times));
        rounds.push(timed(round)?.1);
    }
    let [short, long] = [0, 1].map(|i| -> Outcome<_> {
        let (decoder, times) = (&decoders[i], &times[i]);
        Ok(Decoding {
            capacity: CAPACITIES[i],
            warm_ms: median(times.clone()),
            first_ms: median(times.iter().copied().step_by(TOKENS).collect()),
            peak_bytes: profile(&decoder.device, || (decoder.step)(0))?.map(|profile| profile.peak_bytes()),
        })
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
        decoder.time_sequence(&mut Vec::new())?;
        Ok(decoder)
    }

    /// Adds the milliseconds of each of a sequence's first tokens to `times`, and checks the last token.
    fn time_sequence(&self, times: &mut Vec<f64>) -> Outcome<()> {
        self.cache.clear()?;
        self.device.synchronize()?;
        let mut last = Vec::new();
        for position in 0..TOKENS {
            // Each token of a real sequence is read before the next can begin.
            let (decoded, ms) = timed(|| Ok((self.step)(position)?.to_vec::<f32>()?))?;
            times.push(ms);
            last = decoded;
        }
        let agrees = last.iter().zip(&self.expected).all(|(got, want)| (got - want).abs() <= 1e-4);
        if agrees { Ok(()) } else { Err("decoding differs from attention over the whole sequence".into()) }
    }
}
