use wspore::{DType, Device, ErrorKind, Result, Scalar, Tensor, f16, grad, jit};

use crate::{device, has_adapter};

type Unary = fn(&Tensor) -> Result<Tensor>;
type Binary = fn(&Tensor, &Tensor) -> Result<Tensor>;

macro_rules! unary {
    ($($op:ident)*) => { [$((stringify!($op), Tensor::$op as Unary)),*] };
}

macro_rules! binary {
    ($($op:ident)*) => { [$((stringify!($op), (|a, b| Tensor::$op(a, b)) as Binary)),*] };
}

const SPECIAL: [f32; 5] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0];

fn vector<T: wspore::Element>(elements: &[T], device: &Device) -> Result<Tensor> {
    Tensor::new([elements.len()], elements, device)
}

/// The special values, and these with both signs.
fn signed(magnitudes: impl IntoIterator<Item = f32>) -> Vec<f32> {
    magnitudes.into_iter().flat_map(|x| [x, -x]).chain(SPECIAL).collect()
}

/// The integers around every third power of two and the ends of each dtype, and some with all their bits in use.
fn integer_edges(dtype: DType) -> Result<Tensor> {
    let powers = (0..64).filter(|power| power % 3 == 0 || (power + 1) % 8 < 2).map(|power| 1i64 << power);
    let mut rng = fastrand::Rng::with_seed(1);
    let near = powers.flat_map(|power| [power.wrapping_sub(1), power, power + 1]);
    let edges = near.chain((0..64).map(|shift| rng.i64(..) >> shift)).flat_map(|x| [x, x.wrapping_neg()]);
    vector(&edges.collect::<Vec<_>>(), &Device::host())?.cast(dtype)
}

/// Holds `op` on `device` to the host's result: exactly, or for floats within `rtol` and the subnormals that drivers
/// may flush.
fn assert_as_on_host(
    name: &str,
    inputs: &[&Tensor],
    (rtol, atol): (f64, f64),
    device: &Device,
    op: impl Fn(&[Tensor]) -> Result<Tensor>,
) -> Result<()> {
    let on = |device| op(&inputs.iter().map(|input| input.to_device(device)).collect::<Result<Vec<_>>>()?);
    let host = inputs[0].device();
    let (got, want) = (on(device)?.to_device(host)?, on(host)?);
    let wide = |tensor: &Tensor| tensor.broadcast_to(want.shape())?.cast(DType::F64)?.to_vec::<f64>();
    let agree: Vec<_> = if want.dtype().is_float() {
        let is_near = |got: f64, want: f64| want.is_finite() && (got - want).abs() <= atol + rtol * want.abs();
        let pairs = wide(&got)?.into_iter().zip(wide(&want)?);
        pairs.map(|(got, want)| got == want || (got.is_nan() && want.is_nan()) || is_near(got, want)).collect()
    } else {
        got.eq(&want)?.to_vec()?
    };
    if let Some(at) = agree.iter().position(|agrees| !agrees) {
        let operands = inputs.iter().map(|input| Ok(wide(input)?[at])).collect::<Result<Vec<_>>>()?;
        let (dtype, got, want) = (inputs[0].dtype(), wide(&got)?[at], wide(&want)?[at]);
        panic!("{name} of {dtype} {operands:?} is {got:?}, and should be {want:?}");
    }
    Ok(())
}

const EXACT: (f64, f64) = (0.0, 0.0);

/// A relative tolerance, which spares only results so near the subnormals that a driver may flush a step.
const fn relative(rtol: f64) -> (f64, f64) {
    (rtol, 1e-35)
}

/// Every magnitude, and the places where formulas cancel.
fn sweep() -> Vec<f32> {
    let powers = (-1200..1280).map(|step| (step as f32 / 10.0).exp2());
    let near_one = (1..24).flat_map(|bits| [1.0 - 0.5f32.powi(bits), 1.0 + 0.5f32.powi(bits)]);
    let quarter_turns = (1..200).map(|turns| turns as f32 * std::f32::consts::FRAC_PI_2);
    let steps = (1..1500).map(|step| step as f32 / 16.0);
    signed(powers.chain(near_one).chain(quarter_turns).chain(steps))
}

#[test]
fn functions_keep_their_digits_from_the_smallest_arguments_to_the_largest() -> Result<()> {
    let (x, device) = (vector(&sweep(), &Device::host())?, device());
    let groups: [(&[_], _); 5] = [
        (&unary!(neg abs sign floor ceil round trunc relu is_nan is_inf is_finite), EXACT),
        (&unary!(exp2 log2 log10 asinh acosh atanh erfinv selu softsign hard_sigmoid hard_swish), relative(2e-6)),
        (&unary!(square sqrt rsqrt reciprocal log log1p sin cos tan asin acos atan tanh erf), relative(2e-6)),
        // These inherit the error of the driver's exp, which grows with its argument.
        (&unary!(exp expm1 sinh cosh sigmoid silu softplus gelu gelu_tanh), relative(4e-5)),
        (&unary!(erfc log_sigmoid mish), relative(4e-5)),
    ];
    for (ops, tolerance) in groups {
        ops.iter().try_for_each(|(name, op)| assert_as_on_host(name, &[&x], tolerance, &device, |x| op(&x[0])))?;
    }
    Ok(())
}

#[test]
fn gamma_functions_keep_their_digits_but_near_their_roots_below_zero() -> Result<()> {
    let near_roots =
        (2..24).flat_map(|bits| [1.461_632_1, 2.0].map(|root| [-1.0, 1.0].map(|side| root + side * 0.5f32.powi(bits))));
    let (below, above): (Vec<_>, Vec<_>) = sweep().into_iter().chain(near_roots.flatten()).partition(|&x| x < 0.0);
    let device = device();
    let trigamma: Unary = |x| grad(|x: Tensor| x.digamma())(x.clone());
    for (x, atol) in [(above, 1e-35), (below, 2e-6)] {
        let x = vector(&x, &Device::host())?;
        for ((name, op), rtol) in
            unary!(lgamma digamma).into_iter().chain([("trigamma", trigamma)]).zip([2e-6, 2e-6, 4e-5])
        {
            assert_as_on_host(name, &[&x], (rtol, atol), &device, |x| op(&x[0]))?;
        }
    }
    Ok(())
}

#[test]
fn slopes_keep_their_digits_where_a_square_or_an_exponential_would_overflow() -> Result<()> {
    let (x, device) = (vector(&sweep(), &Device::host())?, device());
    for (name, op) in unary!(asinh acosh atanh erfc erfinv selu log_sigmoid mish softsign) {
        assert_as_on_host(name, &[&x], (1e-4, 1e-35), &device, |x| grad(|x: Tensor| op(&x))(x[0].clone()))?;
    }
    Ok(())
}

#[test]
fn every_pair_of_awkward_floats_gives_the_answer_of_the_host() -> Result<()> {
    let magnitudes = [1e-18, 1e-3, 0.1, 0.5, 1.0, 1.5, 2.0, 3.0, 7.0, 16.0, 17.0, 1e3, 16_777_215.0, 1e10, 1e18];
    let b = vector(&signed(magnitudes), &Device::host())?;
    let (a, device) = (b.reshape([b.len(), 1])?, device());
    let groups: [(&[_], _); 3] = [
        (&binary!(add sub mul rem fmod maximum minimum eq ne lt le gt ge), EXACT),
        (&binary!(div floor_div atan2 hypot xlogy), relative(2e-6)),
        (&binary!(pow logaddexp), relative(4e-5)),
    ];
    for (ops, tolerance) in groups {
        for (name, op) in ops {
            assert_as_on_host(name, &[&a, &b], tolerance, &device, |x| op(&x[0], &x[1]))?;
        }
    }
    Ok(())
}

#[test]
fn every_pair_of_awkward_integers_gives_the_answer_of_the_host() -> Result<()> {
    let device = device();
    for dtype in [DType::I8, DType::I32, DType::U32, DType::I64, DType::U64] {
        let b = integer_edges(dtype)?;
        let a = b.reshape([b.len(), 1])?;
        for (name, op) in binary!(mul div floor_div rem fmod pow shift_left shift_right lt) {
            assert_as_on_host(name, &[&a, &b], EXACT, &device, |x| op(&x[0], &x[1]))?;
        }
    }
    Ok(())
}

#[test]
fn casts_round_and_saturate_as_rust_does() -> Result<()> {
    // Ties at the precision of each float dtype, and their neighbours, at every exponent up to f32's overflow.
    let ties = [8, 11, 24].into_iter().flat_map(|bits| [1.0, 3.0].map(|odd| 1.0 + odd * 0.5f64.powi(bits)));
    let significands: Vec<_> = ties.chain([1.0, 1.5]).flat_map(|x: f64| [x.next_down(), x, x.next_up()]).collect();
    let floats = (-152..130).flat_map(|power| significands.iter().map(move |x| x * 2f64.powi(power)));
    let floats = floats.chain([5e-324, f64::MAX]).flat_map(|x| [x, -x]).chain(SPECIAL.map(f64::from));
    let doubles = vector(&floats.collect::<Vec<_>>(), &Device::host())?;
    let mut sources = vec![doubles.cast(DType::F32)?, doubles];
    for dtype in [DType::I32, DType::U32, DType::I64, DType::U64] {
        sources.push(integer_edges(dtype)?);
    }
    let device = device();
    for (x, &to) in sources.iter().flat_map(|x| DType::ALL.iter().map(move |to| (x, to))) {
        assert_as_on_host(&format!("cast to {to}"), &[x], EXACT, &device, |x| x[0].cast(to))?;
    }
    Ok(())
}

#[test]
fn integers_follow_python_and_never_trap() -> Result<()> {
    let device = device();
    let (a, b) = (vector(&[7, -7, 7, i32::MIN, 1, -1], &device)?, vector(&[0, 2, -2, -1, 32, 33], &device)?);
    assert_eq!((&a / &b)?.to_vec::<i32>()?, [0, -3, -3, i32::MIN, 0, 0]);
    assert_eq!(a.floor_div(&b)?.to_vec::<i32>()?, [0, -4, -4, i32::MIN, 0, -1]);
    assert_eq!((&a % &b)?.to_vec::<i32>()?, [0, 1, -1, 0, 1, 32]);
    assert_eq!((&a << &b)?.to_vec::<i32>()?, [7, -28, 0, 0, 0, 0]);
    assert_eq!((&a >> &b)?.to_vec::<i32>()?, [7, -2, 0, -1, 0, -1]);
    assert_eq!(a.pow(&b)?.to_vec::<i32>()?, [1, 49, 0, 0, 1, -1]);
    Ok(())
}

#[test]
fn a_tensor_against_itself_keeps_its_nans() -> Result<()> {
    let (x, device) = (vector(&signed([1.0]), &Device::host())?, device());
    for (name, op) in binary!(sub div eq ne le) {
        assert_as_on_host(name, &[&x], EXACT, &device, |x| op(&x[0], &x[0]))?;
    }
    assert_as_on_host("mul by zero", &[&x], EXACT, &device, |x| &x[0] * 0.0)
}

#[test]
fn the_longest_loops_finish_when_fused() -> Result<()> {
    let device = device();
    let powers = jit(|x: Tensor| (0..3).try_fold(x, |x, _| x.pow(u64::MAX)));
    let x = vector(&[3u64, 5, 7, 9], &device)?;
    powers.call(x.clone())?;
    // This power of an odd number is its inverse, and there is an odd number of them.
    assert_eq!((powers.call(x.clone())? * x)?.to_vec::<u64>()?, [1; 4]);
    Ok(())
}

#[test]
fn operators_take_numbers_on_either_side_and_chain() -> Result<()> {
    let x = vector(&[1, 2, 3], &device())?;
    assert_eq!((12 / &x % &x + &x)?.to_vec::<i32>()?, [1, 2, 4]);
    assert_eq!(((1 << &x) ^ (&x & 2)? | &x)?.to_vec::<i32>()?, [3, 6, 11]);
    assert_eq!((!&x)?.to_vec::<i32>()?, [-2, -3, -4]);
    assert_eq!((!(x.gt(1)? & x.lt(3))?)?.to_vec::<bool>()?, [true, false, true]);
    Ok(())
}

#[test]
fn a_number_is_wide_in_arithmetic_and_rounded_in_comparisons() -> Result<()> {
    let x = Tensor::full([1], Scalar::from(0.1).cast(DType::F16), &device())?;
    assert_eq!((&x * 1e5)?.to_vec::<f16>()?, [f16::from_f32(10_000.0)]);
    assert!(x.eq(0.1)?.item::<bool>()?);
    Ok(())
}

#[test]
fn add_n_rounds_once_and_takes_more_tensors_than_there_are_bindings() -> Result<()> {
    let device = device();
    let full = |value| Tensor::full([5], f16::from_f32(value), &device);
    let terms = [2048.0].into_iter().chain([1.0; 100]).map(full).collect::<Result<Vec<_>>>()?;
    assert_eq!(Tensor::add_n(&terms)?.to_vec::<f16>()?, [f16::from_f32(2148.0); 5]);
    let before = device.counters().dispatches;
    Tensor::add_n(&terms[..7])?.to_bytes()?;
    assert_eq!(device.counters().dispatches - before, u64::from(has_adapter(&device)));
    Ok(())
}

#[test]
fn gradients_at_kinks_and_poles_are_those_of_pytorch() -> Result<()> {
    let x = vector(&[0f32, 1.0], &device())?;
    let slopes: [(Unary, _); 8] = [
        (Tensor::relu, [0.0, 1.0]),
        (Tensor::abs, [0.0, 1.0]),
        (|x| x.maximum(1.0), [0.0, 0.5]),
        (|x| x.clamp(0.0, 1.0), [1.0, 1.0]),
        (|x| x.pow(0.0), [0.0, 0.0]),
        (|x| x.pow(2.0), [0.0, 2.0]),
        (|x| x.atan2(0.0), [0.0, 0.0]),
        (|x| x.cast(DType::F16)?.mul(3.0)?.cast(DType::F64), [3.0, 3.0]),
    ];
    for (position, (op, slope)) in slopes.into_iter().enumerate() {
        assert_eq!(grad(|x: Tensor| op(&x))(x.clone())?.to_vec::<f32>()?, slope, "row {position}");
    }
    Ok(())
}

#[test]
fn second_derivatives_of_activations_vanish_far_from_zero() -> Result<()> {
    let x = vector(&[-1e30f32, -1e3, 1e3, 1e30], &device())?;
    for (name, op) in unary!(tanh erf erfc sigmoid silu softplus gelu gelu_tanh selu log_sigmoid mish hard_swish) {
        assert!(grad(grad(|x: Tensor| op(&x)))(x.clone())?.all_close(0.0, 0.0, 1e-30)?, "{name}");
    }
    Ok(())
}

#[test]
fn all_close_is_false_for_one_far_element_or_a_nan() -> Result<()> {
    let device = device();
    let x = vector(&[1.0, f32::INFINITY], &device)?;
    assert!(x.all_close(&x * 1.001, 1e-2, 0.0)?);
    assert!(!x.all_close(&x * 1.1, 1e-2, 0.0)?);
    assert!(!x.all_close(1.0, 1e30, 1e30)?);
    assert!(!Tensor::full([1], f32::NAN, &device)?.all_close(f32::NAN, 1.0, 1.0)?);
    assert!(Tensor::full([0], 1f32, &device)?.all_close(2.0, 0.0, 0.0)?);
    Ok(())
}

#[test]
fn errors_name_the_op_that_was_called() -> Result<()> {
    let device = device();
    let (floats, integers) = (vector(&[1f32, 2.0], &device)?, vector(&[1u8, 2, 3], &device)?);
    let failures = [
        (integers.exp().err(), "exp", ErrorKind::DType),
        (integers.elu(0.5).err(), "elu", ErrorKind::DType),
        (integers.div(0.5).err(), "div", ErrorKind::DType),
        (integers.clamp(-1, 5).err(), "clamp", ErrorKind::DType),
        (integers.logical_not().err(), "logical_not", ErrorKind::DType),
        ((&floats << 1).err(), "shift_left", ErrorKind::DType),
        ((!&floats).err(), "bitwise_not", ErrorKind::DType),
        (floats.cast(DType::F64)?.lt(1.0).err(), "lt", ErrorKind::DType),
        (floats.pow(integers.cast(DType::F32)).err(), "pow", ErrorKind::Shape),
        (floats.select(1, 2).err(), "select", ErrorKind::DType),
        (floats.gt(1.0)?.select(&floats, &integers).err(), "select", ErrorKind::DType),
        (floats.all_close(&floats, -1.0, 0.0).err(), "all_close", ErrorKind::Argument),
        (Tensor::add_n(&[] as &[Tensor]).err(), "add_n", ErrorKind::Argument),
    ];
    for (error, op, kind) in failures {
        assert_eq!(error.as_ref().map(|error| (error.op(), error.kind())), Some((op, kind)));
    }
    Ok(())
}
