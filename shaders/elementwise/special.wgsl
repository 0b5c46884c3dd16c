// The gamma function's logarithm with its derivatives, and the error function's complement and inverse. None loops.

const HALF_TURN = 2.0 * QUARTER_TURN;

// Below a half, the fit would miss erfc(0) = 1.
fn erfc_f32(x: f32) -> f32 {
    let tail = erfc_of_magnitude(x);
    return select(1.0 - erf_f32(x), select(tail, 2.0 - tail, has_sign_bit(x)), reaches_magnitude(x, 0.5));
}

fn erfc_backward_f32(grad: f32, x: f32) -> f32 {
    return erf_backward_f32(-grad, x);
}

// erfinv(x) / x, by the polynomials of Giles, "Approximating the erfinv function", in w = -log(1 - x²).
fn erfinv_ratio(w: f32) -> f32 {
    let c = w - 2.5;
    let central_high = -4.39150654e-06 + c * (-3.5233877e-06 + c * (3.43273939e-07 + c * 2.81022636e-08));
    let central_middle = -0.00417768164 + c * (-0.00125372503 + c * (0.00021858087 + c * central_high));
    let t = sqrt(w) - 3.0;
    let tail_high = -0.00367342844 + t * (0.00134934322 + t * (0.000100950558 + t * -0.000200214257));
    let tail_middle = 0.00943887047 + t * (-0.0076224613 + t * (0.00573950773 + t * tail_high));
    let central = 1.50140941 + c * (0.246640727 + c * central_middle);
    return select(2.83297682 + t * (1.00167406 + t * tail_middle), central, w < 5.0);
}

fn erfinv_f32(x: f32) -> f32 {
    let inside = x * erfinv_ratio(abs(log_f32(one_less_square(x))));
    let edge = with_sign_of(minus_infinity(), x);
    return nan_if(select(inside, edge, reaches_magnitude(x, 1.0)), magnitude_bits(x) > magnitude_bits(1.0));
}

fn erfinv_backward_f32(grad: f32, x: f32) -> f32 {
    let y = erfinv_f32(x);
    return grad * 0.8862269255 * exp_f32(y * y);
}

// (|sin πx|, cot πx). The distance to the nearest multiple of a half is exact, so both keep their digits near zero.
fn sine_and_cotangent_of_half_turns(x: f32) -> vec2<f32> {
    let rest = opaque(x - round_f32(x));
    let is_turned = abs(rest) > 0.25;
    let near = sine_and_cosine_near_zero(HALF_TURN * opaque(select(abs(rest), 0.5 - abs(rest), is_turned)));
    let both = select(near, near.yx, is_turned);
    return vec2(both.x, with_sign_of(both.y / both.x, rest));
}

// Zero, the negative whole numbers and minus infinity.
fn is_pole_of_gamma(x: f32) -> bool {
    return (le_f32(x, 0.0) & eq_f32(floor(x), x)) == 1u;
}

// From here on the asymptotic series serve. Four steps of a recurrence bring anything less to a fit.
const GAMMA_FAR = 6.0;

// The fit is Chebyshev's to lgamma(2 + z) / z within a half of zero, so the roots at 1 and 2 are exact.
fn lgamma_of_magnitude(signed: f32) -> f32 {
    let x = abs_f32(signed);
    let whole = round_f32(x);
    let z = opaque(x - whole);
    let tail = -0.00736642185 + z * (0.00288196556 + z * (-0.00131256238 + z * 0.000563159199));
    let fit = z * (0.422784343 + z * (0.32246703 + z * (-0.0673532657 + z * (0.0205812394 + z * tail))));
    let steps = vec4(1.0, 2.0, 3.0, 4.0);
    let above = select(vec4(1.0), x - steps, vec4(whole) >= steps + 2.0);
    let below = select(x, x * (1.0 + x), whole < 1.0);
    let is_far = reaches_magnitude(x, GAMMA_FAR);
    let is_below = whole < 2.0;
    let logarithm = log_f32(select(select(above.x * above.y * above.z * above.w, below, is_below), x, is_far));

    let r = 1.0 / x;
    let series = 0.4189385332 + r * (1.0 / 12.0 + r * r * (-1.0 / 360.0 + r * r * (1.0 / 1260.0)));
    let stirling = (x - 0.5) * opaque(logarithm - 1.0) + series;
    return select(fit + negate_float_if(logarithm, is_below), stirling, is_far);
}

// Below zero, Euler's reflection formula in -x, which unlike 1 - x is exact.
fn lgamma_f32(x: f32) -> f32 {
    let direct = lgamma_of_magnitude(x);
    let sine = sine_and_cotangent_of_half_turns(x).x;
    let reflected = -log_f32(sine * (1.0 / HALF_TURN)) - log_f32(abs_f32(x)) - direct;
    let is_infinite = is_pole_of_gamma(x) | (is_inf_f32(x) == 1u);
    let regular = nan_if(select(direct, reflected, has_sign_bit(x)), is_not_a_number(x));
    return select(regular, -minus_infinity(), is_infinite);
}

fn lgamma_backward_f32(grad: f32, x: f32) -> f32 {
    return grad * digamma_f32(x);
}

// The fit is Chebyshev's to y ψ(y) / (y - root) from 1 to 2. The root is in two parts, for the digits near it.
fn digamma_above_zero(x: f32) -> f32 {
    let y = opaque(opaque(x - floor(x)) + 1.0);
    let z = y - 1.5;
    let tail = -0.00591220262 + z * (0.00210175543 + z * (-0.000841531899 + z * 0.00032086272));
    let fit = 1.42658382 + z * (0.315614743 + z * (-0.0628141798 + z * (0.0179352894 + z * tail)));
    let from_root = opaque(y - 0x1.762d86p+0f) - 1.243815e-8;
    let passed = x - vec4(1.0, 2.0, 3.0, 4.0);
    let climbed = dot(select(vec4(0.0), 1.0 / passed, passed >= vec4(1.0)), vec4(1.0));
    let near = from_root * fit / y + select(climbed, -1.0 / x, x < 1.0);

    let r = 1.0 / x;
    let series = r * (0.5 + r * (1.0 / 12.0 + r * r * (-1.0 / 120.0 + r * r * (1.0 / 252.0))));
    return select(near, log_f32(x) - series, reaches_magnitude(x, GAMMA_FAR));
}

fn digamma_f32(x: f32) -> f32 {
    let direct = digamma_above_zero(opaque(select(x, 1.0 - x, has_sign_bit(x))));
    let reflected = direct - HALF_TURN * sine_and_cotangent_of_half_turns(x).y;
    let regular = nan_if(select(direct, reflected, has_sign_bit(x)), is_pole_of_gamma(x) | is_not_a_number(x));
    return select(regular, negate_float_if(minus_infinity(), has_sign_bit(x)), magnitude_bits(x) == 0u);
}

// Hurwitz's zeta function times exp(log_factor), for s of 2 or more and x above zero: four terms, and the
// Euler-Maclaurin formula for the rest. The factor joins the exponents, where it cannot overflow alone.
fn scaled_hurwitz_zeta(s: f32, x: f32, log_factor: f32) -> f32 {
    let first = exp(log_factor - s * log(x + vec4(0.0, 1.0, 2.0, 3.0)));
    let r = 1.0 / (x + 4.0);
    let tail = 1.0 / 720.0 - r * r * (s + 3.0) * (s + 4.0) * (1.0 / 30240.0);
    let series = 1.0 / (s - 1.0) + r * (0.5 + r * s * (1.0 / 12.0 - r * r * (s + 1.0) * (s + 2.0) * tail));
    return dot(first, vec4(1.0)) + exp(log_factor - (s - 1.0) * log(x + 4.0)) * series;
}

// grad times the derivative of digamma of a whole `order` from 1, which is ±order! ζ(order + 1, x). The terms of that
// sum below zero are the difference of two sums above it.
fn polygamma_backward_f32(grad: f32, x: f32, order: f32) -> f32 {
    let s = opaque(order + 1.0);
    let log_factor = lgamma_of_magnitude(s);
    let is_even = (u32(order) & 1u) == 0u;
    var sum = scaled_hurwitz_zeta(s, opaque(select(x, x - floor(x), has_sign_bit(x))), log_factor);
    if has_sign_bit(x) {
        let nearest = scaled_hurwitz_zeta(s, opaque(ceil(x) - x), log_factor);
        sum = opaque(sum + negate_float_if(nearest, is_even));
        sum -= negate_float_if(scaled_hurwitz_zeta(s, 1.0 - x, log_factor), is_even);
    }
    let magnitude = select(sum, -minus_infinity(), is_pole_of_gamma(x));
    return grad * nan_if(negate_float_if(magnitude, is_even), is_not_a_number(x));
}
