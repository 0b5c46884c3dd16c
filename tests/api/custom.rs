//! Ops from a user's WGSL.

use wspore::{
    DType, Device, DeviceOptions, ElementwiseOp, ErrorKind, Result, ShaderOp, Tensor, grad, jit, value_and_grad,
};

use crate::{device, floats, has_adapter, vector};

/// `scale * x * y`. Every such op declares the same names, and one that the library has too.
fn scaled_product(scale: f64) -> Result<ElementwiseOp> {
    let wgsl = format!(
        "\u{feff}const SCALE: f32 = {scale:?}; /* a }} in a comment */\r
        struct Both {{ x: f32, y: f32 }}\r
        fn mul_f32(both: Both) -> f32 {{ return SCALE * both.x * both.y; }}\r
        fn forward(x: f32, y: f32) -> f32 {{ return mul_f32(Both(x, y)); }}\r
        fn backward_0(grad: f32, x: f32, y: f32) -> f32 {{ return forward(grad, y); }}\r
        fn backward_1(grad: f32, x: f32, y: f32) -> f32 {{ return forward(grad, x); }}"
    );
    ElementwiseOp::new("scaled product", &wgsl)?
        .reference("forward", move |x| scale * x[0] * x[1])?
        .reference("backward_0", move |x| scale * x[0] * x[2])?
        .reference("backward_1", move |x| scale * x[0] * x[1])
}

#[test]
fn elementwise_ops_broadcast_differentiate_and_fuse_with_ours() -> Result<()> {
    let (device, double, triple) = (device(), scaled_product(2.0)?, scaled_product(3.0)?);
    let f = |(x, y): (Tensor, Tensor)| (double.call(&[&x, &y])? * 10.0)? + triple.call(&[&x, &y]);
    for dtype in [DType::F32, DType::F16] {
        let arguments = (vector([1.0, 2.0], &device).cast(dtype)?, vector([4.0], &device).cast(dtype)?);
        let (value, (dx, dy)) = value_and_grad(f)(arguments.clone())?;
        assert_eq!(floats(&Tensor::concat(&[value, dx, dy], 0)?.cast(DType::F32)?), [92.0, 184.0, 92.0, 92.0, 69.0]);

        let compiled = jit(f);
        compiled.call(arguments.clone())?;
        let before = device.counters().dispatches;
        let replayed = compiled.call(arguments)?;
        assert_eq!(device.counters().dispatches - before, u64::from(has_adapter(&device)));
        assert_eq!(floats(&replayed.cast(DType::F32)?), [92.0, 184.0]);
    }
    let second = grad(grad(|x: Tensor| double.call(&[&x, &x])))(vector([1.0], &device)).unwrap_err();
    assert_eq!((second.kind(), second.op()), (ErrorKind::Gradient, "scaled product_backward"));
    Ok(())
}

#[test]
fn a_mistake_in_wgsl_is_an_error_with_its_line() {
    for (wgsl, wanted) in [
        ("fn forward(x: f32) -> f32 {\n\n    return y;\n}", "wgsl:3:12"),
        ("\nfn forward(x: f32) -> f32 { return 1u; }", "wgsl:2:"),
        ("fn forward(x: i32) -> i32 { return x; }", "no `fn forward`"),
        ("fn forward(x: f32) -> f32 { return x; }\nfn backward(x: f32) -> f32 { return x; }", "must take the gradient"),
        ("", "no `fn forward`"),
    ] {
        let error = ElementwiseOp::new("mine", wgsl).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Shader && error.op() == "mine" && error.message().contains(wanted),
            "{error}"
        );
    }
    let uniform = "@group(0) @binding(0) var<uniform> n: u32;\n@compute @workgroup_size(1) fn main() {}";
    assert!(ShaderOp::new("mine", uniform).unwrap_err().message().contains("`n` must be a var<storage>"));
}

#[test]
fn verification_names_the_first_op_that_differs_from_its_reference() -> Result<()> {
    let device = Device::new(DeviceOptions::default().verify(true))?;
    let wrong = ElementwiseOp::new("wrong", "fn forward(x: f32) -> f32 { return min(x, 5.0); }")?
        .reference("forward", |x| x[0])?;
    let f = jit(|x: Tensor| wrong.call(&[(x + 1.0)?])?.exp());
    f.call(vector([1.0, 2.0], &device))?;
    for outcome in [f.call(vector([1.0, 6.0], &device)), wrong.call(&[vector([1.0, 7.0], &device)])] {
        if has_adapter(&device) {
            let error = outcome.unwrap_err();
            assert_eq!((error.kind(), error.op()), (ErrorKind::Verification, "wrong"));
            assert!(
                error.message().starts_with("on inputs f32[2],")
                    && error.message().ends_with("element [1] is 5.0, not 7.0"),
                "{error}"
            );
        } else {
            assert!(outcome.is_ok());
        }
    }
    Ok(())
}

const OUTER_PRODUCT: &str = "
@group(0) @binding(7) var<storage, read_write> product: array<f32>;
@group(0) @binding(2) var<storage, read> left: array<f32>;
@group(0) @binding(3) var<storage, read> right: array<vec2<f32>>;
@compute @workgroup_size(1)
fn main(@builtin(workgroup_id) id: vec3<u32>) {
    product[id.x * 2u * arrayLength(&right) + id.z] = left[id.x] * right[id.z / 2u][id.z % 2u];
}";

#[test]
fn a_whole_shader_differentiates_replays_and_refuses_what_it_cannot_bind() -> Result<()> {
    let device = device();
    let outer = ShaderOp::new("outer", OUTER_PRODUCT)?
        .reference(|x| Ok(vec![(x[0].unsqueeze(1)? * &x[1])?]))
        .backward(|x, _, grads| Ok(vec![Some(grads[0].matmul(&x[1])?), Some(x[0].matmul(&grads[0])?)]));
    let call = |x: &[Tensor; 2]| {
        outer.call(x, &[(&[x[0].len(), x[1].len()], DType::F32)], [x[0].len() as u32, 1, x[1].len() as u32])
    };
    let f = jit(value_and_grad(|[left, right]: [Tensor; 2]| call(&[left.flip(0)?, right])));
    for a in [1.0, 2.0] {
        let (product, gradients) = f.call([vector([3.0, a], &device), vector([10.0, 100.0], &device)])?;
        assert_eq!(floats(&product[0]), [10.0 * a, 100.0 * a, 30.0, 300.0]);
        assert_eq!(gradients.each_ref().map(floats), [[110.0; 2], [3.0 + a; 2]]);
    }
    assert_eq!(device.counters().replays, 1);

    let one = vector([1.0], &device);
    assert_eq!(outer.call(&[&one], &[], [1; 3]).unwrap_err().kind(), ErrorKind::Argument);
    if has_adapter(&device) {
        assert_eq!(call(&[one.clone(), one.clone()]).unwrap_err().kind(), ErrorKind::Shape);
        assert_eq!(call(&[one.tile([70_000])?, one.tile([2])?]).unwrap_err().kind(), ErrorKind::Limit);
    }
    assert_eq!(floats(&(one + 1.0)?), [2.0]);
    Ok(())
}

#[test]
fn a_whole_shader_finds_its_workgroup_memory_zeroed() -> Result<()> {
    let wgsl = "@group(0) @binding(0) var<storage, read> x: array<u32>;
        @group(0) @binding(1) var<storage, read_write> y: array<u32>;
        var<workgroup> total: atomic<u32>;
        @compute @workgroup_size(4)
        fn main(@builtin(workgroup_id) id: vec3<u32>) {
            atomicAdd(&total, x[id.x]);
            workgroupBarrier();
            y[id.x] = atomicLoad(&total);
        }";
    let op = ShaderOp::new("times_four", wgsl)?.reference(|x| Ok(vec![(&x[0] * 4)?]));
    let y = op.call(&[Tensor::full([64], 1u32, &device())?], &[(&[64], DType::U32)], [64, 1, 1])?;
    assert_eq!(y[0].to_vec::<u32>()?, [4; 64]);
    Ok(())
}
