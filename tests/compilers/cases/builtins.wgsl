// Core WGSL's built-ins, operators and types, which the Metal stand-in must know.

struct Record { point: vec3<f32>, weight: f32, xy: vec2<i32>, turn: mat3x3<f32>, flat: mat4x2<f32> }
struct Counters { unsigned_count: atomic<u32>, signed_count: atomic<i32> }

@group(0) @binding(0) var<uniform> settings: Record;
@group(0) @binding(1) var<storage, read_write> records: array<Record>;
@group(0) @binding(2) var<storage, read_write> counters: Counters;
@group(1) @binding(0) var<storage, read_write> floats: array<vec4<f32>>;
@group(1) @binding(1) var<storage, read_write> words: array<vec4<u32>>;
@group(2) @binding(0) var picture: texture_2d<f32>;
@group(2) @binding(1) var filtering: sampler;
@group(2) @binding(2) var canvas: texture_storage_2d<rgba8unorm, write>;

override LANES: u32 = 64u;
override SCALE: f32;
const V = vec3(1.0, 2.0, 3.0);
const TABLE = array(1u, 2u, 3u);

var<workgroup> tally: atomic<u32>;
var<workgroup> staged: array<vec4<f32>, 64>;
var<private> total: f32 = 1.5e-3;

fn of_scalar(x: f32) -> f32 {
    let angles = sin(x) + cos(x) + tan(x) + asin(x) + acos(x) + atan(x) + atan2(x, 2.0) + degrees(x) + radians(x);
    let curves = sinh(x) + cosh(x) + tanh(x) + asinh(x) + acosh(x) + atanh(x) + exp(x) + exp2(x) + log(x) + log2(x);
    let steps = floor(x) + ceil(x) + round(x) + trunc(x) + fract(x) + sign(x) + saturate(x) + step(0.5, x) + x % 3.0;
    let blends = fma(x, x, 1.0) + mix(x, 1.0, 0.5) + smoothstep(0.0, 1.0, x) + clamp(x, 0.0, 1.0) + pow(x, 2.5);
    let parts = modf(x).whole + frexp(x).fract + ldexp(x, frexp(x).exp) + quantizeToF16(x);
    return angles + curves + steps + blends + parts + sqrt(x) + inverseSqrt(x) + length(x) + distance(x, 1.0);
}

fn of_vector(v: vec4<f32>) -> vec4<f32> {
    let each = sin(v) + exp(v) * log(v) / sqrt(v) - tanh(-v) + floor(v) + abs(v) + sign(v) + pow(v, v.wzyx) + v % 2.0;
    let blends = mix(v, each, 0.5) + mix(v, each, v) + fma(v, v, v) + clamp(v, vec4(0.0), vec4(1.0)) + min(v, each);
    let ray = refract(reflect(normalize(v.xyz), V), faceForward(V, v.zyx, V), 0.5) + cross(v.xyz, V);
    let parts = modf(v).fract + ldexp(v, frexp(v).exp) + quantizeToF16(v) + degrees(v) + step(v, each);
    let chosen = select(v, each, ((v < each) & (v != parts)) | !(v >= blends)) + select(v, each, any(v > each));
    return 2.0 * chosen + vec4(ray, dot(v, each)) + vec4(v.xy, length(v), distance(v, each)) + vec4(v.xx, v.zw);
}

fn of_integers(u: vec4<u32>) -> vec4<u32> {
    let i = bitcast<vec4<i32>>(u);
    let signed_mix = abs(i) + sign(i) - i / i.yzwx * (-i % 7) + (i >> u) + firstLeadingBit(i) + clamp(i, -i, i);
    let bits = countOneBits(u) + countLeadingZeros(u) + countTrailingZeros(u) + reverseBits(u) + firstLeadingBit(u);
    let fields = extractBits(u, 3u, u.x) + insertBits(u, ~u, u.y, 2u) + firstTrailingBit(u) + ((u << u.yxwz) ^ (u / 3u));
    let one = firstLeadingBit(u.x) + firstTrailingBit(u.y) + extractBits(u.z, 1u, 2u) + u.x % u.y + dot(u, u);
    let signed_one = abs(i.x) + sign(i.y) + firstLeadingBit(i.z) + i.x / i.y + i.z % i.w + max(i.x, 1) + dot(i, i);
    return vec4<u32>(signed_mix + signed_one) + bits + fields + one + vec4<u32>(u == bits) + u32(all(u < fields));
}

fn packed(v: vec4<f32>, u: vec4<u32>) -> vec4<u32> {
    let halves = unpack2x16float(pack2x16float(v.xy)) + unpack2x16unorm(pack2x16unorm(v.zw)) + unpack2x16snorm(pack2x16snorm(v.xz));
    let quarters = unpack4x8unorm(pack4x8unorm(v)) + unpack4x8snorm(pack4x8snorm(v));
    let i = unpack4xI8(pack4xI8(vec4<i32>(v))) + unpack4xI8(pack4xI8Clamp(vec4<i32>(u))) + dot4I8Packed(u.x, u.y);
    return vec4<u32>(halves.xyxy + quarters) + vec4<u32>(i) + unpack4xU8(pack4xU8(u) + pack4xU8Clamp(u)) + dot4U8Packed(u.z, u.w);
}

fn of_matrices(record: ptr<function, Record>) -> vec3<f32> {
    var turn = transpose(record.turn) * settings.turn + mat3x3(V, V, record.point) * 2.0 - 0.5 * record.turn;
    turn[1] = record.point;
    turn[2].y = determinant(turn) + mat2x2(1.0, record.weight, 3.0, 4.0)[record.xy.x].x;
    record.point.z = (record.flat * vec4(V, 1.0)).y + f32(record.xy.y);
    return turn * record.point + settings.point * turn;
}

fn count(x: u32) -> u32 {
    atomicStore(&counters.signed_count, atomicSub(&counters.signed_count, 1));
    let bounds = atomicMin(&tally, x) + atomicMax(&tally, x) + atomicAdd(&tally, 1u) + atomicExchange(&tally, x);
    let bits = atomicAnd(&counters.unsigned_count, x) + atomicOr(&tally, x) + atomicXor(&tally, x) + atomicLoad(&tally);
    let swapped = atomicCompareExchangeWeak(&counters.unsigned_count, bounds, bits);
    return swapped.old_value + u32(atomicCompareExchangeWeak(&tally, x, 0u).exchanged);
}

@compute @workgroup_size(LANES)
fn arithmetic(@builtin(global_invocation_id) id: vec3<u32>, @builtin(num_workgroups) groups: vec3<u32>) {
    var record = records[id.x];
    let v = floats[id.x % arrayLength(&floats)];
    for (var turn = 0u; turn < groups.x; turn++) {
        switch turn {
            case 0u, 2u: { total += v[turn]; }
            default: { total *= SCALE; }
        }
    }
    floats[id.x] = of_vector(v) + of_scalar(total);
    words[id.x] = of_integers(words[id.y]) + packed(v, words[id.z]) + TABLE[id.x % 3u];
    records[id.x].point = of_matrices(&record) + records[id.y].point.zxy;
}

@compute @workgroup_size(8, 8)
fn sharing(@builtin(global_invocation_id) id: vec3<u32>, @builtin(local_invocation_index) lane: u32) {
    let place = vec2<f32>(id.xy) / vec2<f32>(textureDimensions(picture));
    staged[lane] = textureLoad(picture, id.xy, 0) + textureSampleLevel(picture, filtering, place, 0.0);
    workgroupBarrier();
    words[lane].x = count(lane);
    storageBarrier();
    textureStore(canvas, id.xy, staged[63u - lane] + workgroupUniformLoad(&staged[0]));
}
