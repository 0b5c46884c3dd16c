// Complex numbers, and roots of unity from integer phases. The buffers `x` and `y` are bound as 64-bit elements, so a
// number moves in one access.

alias Complex = vec2<f32>;

fn read_complex(at: u32) -> Complex {
    return bitcast<Complex>(load_x(at));
}

fn write_complex(at: u32, z: Complex) {
    store_y(at, bitcast<vec2<u32>>(z));
}

fn times(a: Complex, b: Complex) -> Complex {
    return Complex(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

fn times_minus_i(z: Complex) -> Complex {
    return Complex(z.y, -z.x);
}

fn conjugate(z: Complex) -> Complex {
    return Complex(z.x, -z.y);
}

// The conjugate in an inverse transform.
fn directed(z: Complex) -> Complex {
    return Complex(z.x, z.y * params.direction);
}

// exp(-2 pi i phase / params.order), for a phase of at most two turns. The nearest quarter turn is taken off in
// integers, where wrapping does no harm, so Taylor's series gets a small angle with all its digits.
fn root_of_unity(phase: u32) -> Complex {
    let quarters = u32(f32(phase) * params.quarters_per_phase + 0.5);
    let angle = f32(bitcast<i32>(4u * phase - quarters * params.order)) * params.angle_per_unit;
    let s = angle * angle;
    let near = Complex(
        1.0 + s * (-0.5 + s * (1.0 / 24.0 + s * (-1.0 / 720.0 + s * (1.0 / 40320.0 - s * (1.0 / 3628800.0))))),
        angle * (s * (1.0 / 6.0 + s * (-1.0 / 120.0 + s * (1.0 / 5040.0 - s * (1.0 / 362880.0)))) - 1.0),
    );
    let turned = select(near, times_minus_i(near), (quarters & 1u) != 0u);
    return select(turned, -turned, (quarters & 2u) != 0u);
}
