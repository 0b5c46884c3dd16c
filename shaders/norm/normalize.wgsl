// The norms, in the frame of reduce/line_kernel.wgsl. Each element belongs to one statistic (a mean and a variance) and
// to one channel (a scale and a bias). The result and the gradient of `x` take a statistic's elements as a line, and
// the gradients of the scale and bias take a channel's. CROSSING gives a quad's indices of the other kind. Without
// CENTERED, the mean is zero and there is no bias.

// Layers: statistics are rows, and channels are columns.
fn crossing_by_index(quad: Quad) -> vec4<u32> {
    return quad.index;
}

// Batches: statistics are channels.
fn crossing_by_line(quad: Quad) -> vec4<u32> {
    return vec4(quad.line);
}

fn quotients(n: vec4<u32>, divisor: vec4<u32>) -> vec4<u32> {
    return vec4(divide(n.x, divisor).x, divide(n.y, divisor).x, divide(n.z, divisor).x, divide(n.w, divisor).x);
}

// Groups: a statistic covers a few channels of one sample.
fn channels_of_group(quad: Quad) -> vec4<u32> {
    return divide(quad.line, params.groups).y * params.group_channels + quotients(quad.index, params.pixels);
}

fn groups_of_channel(quad: Quad) -> vec4<u32> {
    return quotients(quad.at, params.group_length);
}

// In a stack of norms, each has a run of the lines, and its indices of the other kind are a stride further on.
fn norm_offset(line: u32) -> u32 {
    return divide(line, params.norm_lines).x * params.norm_lines.w;
}

fn crossing(quad: Quad) -> vec4<u32> {
    return CROSSING(quad) + norm_offset(quad.line);
}

// Whether a quad's channels are one vector too.
const WHOLE_CHANNELS = WHOLE && BY_INDEX;

fn biases_of(channel: vec4<u32>) -> vec4<f32> {
    if WHOLE_CHANNELS {
        return load4_bias(channel.x);
    }
    return vec4(load_bias(channel.x), load_bias(channel.y), load_bias(channel.z), load_bias(channel.w));
}

fn scales_of(channel: vec4<u32>) -> vec4<f32> {
    if WHOLE_CHANNELS {
        return load4_scale(channel.x);
    }
    return vec4(load_scale(channel.x), load_scale(channel.y), load_scale(channel.z), load_scale(channel.w));
}

fn norm_summary(work: LaneWork, moments: vec4<f32>) -> vec2<f32> {
    let variance = div_f32(moments.z, params.length);
    if work.leads && work.part == 0u {
        store_mean(work.line, moments.y);
        store_variance(work.line, variance);
    }
    return vec2(moments.y, inverseSqrt(variance + params.eps));
}

fn norm_apply(quad: Quad, summary: vec2<f32>) {
    let channel = crossing(quad);
    var y = (read_x(quad) - summary.x) * summary.y * scales_of(channel);
    if CENTERED {
        y += biases_of(channel);
    }
    write_y(quad, y);
}

// With g = grad * scale and z the standardised x, the gradient of x is (g - mean(g) - z * mean(g * z)) / deviation.

struct NormSlope {
    mean: f32,
    inverse_deviation: f32,
    mean_grad: f32,
    mean_product: f32,
}

// From the sums of g and of g * z.
fn norm_slope(line: u32, sums: vec2<f32>) -> NormSlope {
    let means = sums / params.length;
    return NormSlope(load_mean(line), inverse_deviation_of(line), select(0.0, means.x, CENTERED), means.y);
}

fn inverse_deviation_of(statistic: u32) -> f32 {
    return inverseSqrt(load_variance(statistic) + params.eps);
}

fn norm_backward_terms(quad: Quad) -> vec4<f32> {
    let g = read_grad(quad) * scales_of(crossing(quad));
    return vec4(live_total(quad, g), live_total(quad, g * (read_x(quad) - load_mean(quad.line))), 0.0, 0.0);
}

fn norm_backward_summary(work: LaneWork, sums: vec4<f32>) -> NormSlope {
    return norm_slope(work.line, vec2(sums.x, sums.y * inverse_deviation_of(work.line)));
}

fn norm_backward_apply(quad: Quad, slope: NormSlope) {
    let g = read_grad(quad) * scales_of(crossing(quad));
    let z = (read_x(quad) - slope.mean) * slope.inverse_deviation;
    write_y(quad, (g - slope.mean_grad - z * slope.mean_product) * slope.inverse_deviation);
}

// The gradients of the bias and the scale, which are the sums of grad and of grad * z. They are two rows of `affine`.

fn standardize(x: f32, statistic: u32) -> f32 {
    var centered = x;
    if CENTERED {
        centered -= load_mean(statistic);
    }
    return centered * inverse_deviation_of(statistic);
}

fn affine_terms(quad: Quad) -> vec4<f32> {
    return affine_terms_at(quad, crossing(quad));
}

fn affine_terms_at(quad: Quad, at: vec4<u32>) -> vec4<f32> {
    let x = read_x(quad);
    let grad = read_grad(quad);
    let z = vec4(standardize(x.x, at.x), standardize(x.y, at.y), standardize(x.z, at.z), standardize(x.w, at.w));
    return vec4(live_total(quad, grad), live_total(quad, grad * z), 0.0, 0.0);
}

fn affine_store(work: LaneWork, sums: vec4<f32>) {
    store_affine(work.line, sums.y);
    store_affine(params.affine_stride + work.line, sums.x);
}

// A batch's two kinds of line are the same, so one fold serves all three gradients.

fn batch_backward_terms(quad: Quad) -> vec4<f32> {
    return affine_terms_at(quad, vec4(quad.line));
}

fn batch_backward_summary(work: LaneWork, sums: vec4<f32>) -> NormSlope {
    if work.leads && work.part == 0u {
        affine_store(work, sums);
    }
    return norm_slope(work.line, sums.xy * load_scale(work.line + norm_offset(work.line)));
}

fn batch_backward_apply(quad: Quad, slope: NormSlope) {
    norm_backward_apply(quad, slope);
}

// With given statistics a norm is elementwise, and fuses with its neighbours.

fn normalize_f32(x: f32, scale: f32, bias: f32, mean: f32, variance: f32, eps: f32) -> f32 {
    return (x - mean) * inverseSqrt(variance + eps) * scale + bias;
}

fn normalize_backward_f32(grad: f32, scale: f32, variance: f32, eps: f32) -> f32 {
    return grad * inverseSqrt(variance + eps) * scale;
}
