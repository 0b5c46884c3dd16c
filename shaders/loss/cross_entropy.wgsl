// Cross-entropy, in the frame of reduce/line_kernel.wgsl. A sample whose label is ignored or bad has no loss, is not
// counted and gets no gradient.

// The sample's class, or NO_INDEX.
fn class_of(sample_index: u32) -> u32 {
    let label = index_from_I(load_labels(sample_index));
    let is_class = label.y == 0u && label.x < params.classes && any(label != params.ignored.xyz);
    return select(NO_INDEX, label.x, is_class);
}

fn checked_class_of(sample_index: u32) -> u32 {
    let label = index_from_I(load_labels(sample_index));
    if all(label == params.ignored.xyz) {
        return NO_INDEX;
    }
    return check_index(label, params.axis, params.classes);
}

// Logits: the fold `peaked`, whose plain sum counts the infinite logits. In the limit they share all the
// probability, so that count stands for the sum of exponentials.

fn are_infinite(x: vec4<f32>) -> vec4<f32> {
    return vec4<f32>(bitcast<vec4<u32>>(x) == vec4(params.infinity));
}

fn logits_start() -> vec4<f32> {
    return peaked_start();
}

fn logits_absorb(state: vec4<f32>, quad: Quad) -> vec4<f32> {
    return peaked_absorb(state, quad) + vec4(0.0, 0.0, 0.0, live_total(quad, are_infinite(read_x(quad))));
}

fn logits_merge(a: vec4<f32>, b: vec4<f32>) -> vec4<f32> {
    return peaked_merge(a, b);
}

fn logits_excess(state: vec4<f32>) -> f32 {
    return nan_if(select(peaked_excess(state), state.w - 1.0, state.w > 0.0), is_not_a_number(state.y));
}

fn logits_peak(state: vec4<f32>) -> f32 {
    return select(state.x, bitcast<f32>(params.infinity), state.w > 0.0);
}

// (loss, 1 if it counts) of the sample whose logits begin at `start`, given their fold.
fn sample_loss(sample_index: u32, start: u32, state: vec4<f32>) -> vec2<f32> {
    let chosen = checked_class_of(sample_index);
    if chosen == NO_INDEX {
        return vec2(0.0);
    }
    // The peak goes first, since a large one would swallow the logarithm.
    let distance = gap_f32(logits_peak(state), load_logits(start + chosen * params.class_stride));
    return vec2(opaque(distance) + log1p_f32(logits_excess(state)), 1.0);
}

// A line is one sample's logits.
fn losses_store(work: LaneWork, state: vec4<f32>) {
    store_y(work.line, sample_loss(work.line, work.start, state).x);
}

// The one line is every sample's loss.
fn total_loss_terms(quad: Quad) -> vec4<f32> {
    let classes = vec4(class_of(quad.index.x), class_of(quad.index.y), class_of(quad.index.z), class_of(quad.index.w));
    return vec4(live_total(quad, read_x(quad)), live_total(quad, vec4<f32>(classes != vec4(NO_INDEX))), 0.0, 0.0);
}

fn total_loss_store(work: LaneWork, state: vec4<f32>) {
    let divisor = select(1.0, state.y, params.is_mean == 1u);
    store_y(0u, div_f32(state.x, divisor));
    store_divisor(0u, divisor);
}

// Both passes in one, for few classes. The one line is every sample's first logit.

fn logits_of_class(quad: Quad, chosen: u32) -> vec4<f32> {
    let at = quad.at + chosen * params.class_stride;
    return vec4(load_logits(at.x), load_logits(at.y), load_logits(at.z), load_logits(at.w));
}

fn small_loss_terms(quad: Quad) -> vec4<f32> {
    var peaks = vec4(-FINITE_LIMIT);
    for (var chosen = 0u; chosen < params.classes; chosen++) {
        peaks = max(peaks, logits_of_class(quad, chosen));
    }
    peaks = min(peaks, vec4(FINITE_LIMIT));
    var below = vec4(0.0);
    var ties = vec4(0.0);
    var infinities = vec4(0.0);
    for (var chosen = 0u; chosen < params.classes; chosen++) {
        let x = logits_of_class(quad, chosen);
        below += select(exp_quad(x - peaks), vec4(0.0), are_peaks(x, peaks));
        ties += vec4<f32>(are_peaks(x, peaks));
        infinities += are_infinite(x);
    }
    var terms = vec2(0.0);
    for (var i = 0u; i < 4u && quad.live[i]; i++) {
        terms += sample_loss(quad.index[i], quad.at[i], vec4(peaks[i], below[i], ties[i], infinities[i]));
    }
    return vec4(terms, 0.0, 0.0);
}

fn small_loss_store(work: LaneWork, state: vec4<f32>) {
    total_loss_store(work, state);
}

struct LossSlope {
    peak: f32,
    inverse_total: f32,
    grad: f32,
    chosen: u32,
}

// A line is one sample's logits.
fn loss_backward_summary(work: LaneWork, state: vec4<f32>) -> LossSlope {
    var grad: f32;
    if params.is_reduced == 1u {
        grad = div_f32(load_grad(0u), load_divisor(0u));
    } else {
        grad = load_grad(work.line);
    }
    return LossSlope(logits_peak(state), 1.0 / (1.0 + logits_excess(state)), grad, class_of(work.line));
}

fn loss_backward_apply(quad: Quad, slope: LossSlope) {
    let x = read_x(quad);
    let shifted = select(x - slope.peak, vec4(0.0), are_infinite(x) > vec4(0.0));
    let excess = exp_quad(shifted) * slope.inverse_total - vec4<f32>(quad.index == vec4(slope.chosen));
    write_y(quad, select(excess * slope.grad, vec4(0.0), slope.chosen == NO_INDEX));
}
