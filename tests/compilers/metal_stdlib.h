// A stand-in for <metal_stdlib>, so that clang can check the types of the MSL that naga writes. It is not Apple's, and
// holds declarations only. MSL is C++14, so clang applies the same rules of narrowing, overloading and initialisation.
// Address spaces are not checked.

#define device
#define thread
#define threadgroup
#define coherent
#define kernel
#define constant const
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

using half = _Float16;
using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
using int64_t = long;
using uint64_t = ulong;
constexpr half operator""h(long double x) { return x; }

template <class To, class From> To as_type(From) {
    static_assert(sizeof(To) == sizeof(From), "as_type needs types of one size");
    return To();
}

namespace metal {

using ::half, ::uchar, ::ushort, ::uint, ::ulong;

template <bool, class T = void> struct only_if {};
template <class T> struct only_if<true, T> { using type = T; };
// A parameter that converts to T, and takes no part in deducing it.
template <class T> using like = typename only_if<true, T>::type;
template <class T> constexpr bool is_float = __is_same(T, float) || __is_same(T, half);
template <class T> constexpr bool is_integer = __is_integral(T);

// Vectors

template <class T, int N> struct vec;

// How many components an argument gives a vector's constructor.
template <class T> constexpr int width = __is_arithmetic(T) || is_float<T> ? 1 : 99;
template <class T, int N> constexpr int width<vec<T, N>> = N;

// naga only reads swizzles, so static members give their types and take no room.
#define AFTER_2(p) p##x, p##y
#define AFTER_3(p) p##x, p##y, p##z
#define AFTER_4(p) p##x, p##y, p##z, p##w
#define PAIRS_2(p) AFTER_2(p##x), AFTER_2(p##y)
#define PAIRS_3(p) AFTER_3(p##x), AFTER_3(p##y), AFTER_3(p##z)
#define PAIRS_4(p) AFTER_4(p##x), AFTER_4(p##y), AFTER_4(p##z), AFTER_4(p##w)
#define TRIPLES_2(p) PAIRS_2(p##x), PAIRS_2(p##y)
#define TRIPLES_3(p) PAIRS_3(p##x), PAIRS_3(p##y), PAIRS_3(p##z)
#define TRIPLES_4(p) PAIRS_4(p##x), PAIRS_4(p##y), PAIRS_4(p##z), PAIRS_4(p##w)
#define COMPONENTS(N, ...)                                                                                             \
    template <class T> struct alignas(sizeof(T) * (N + N % 2)) components<T, N> {                                      \
        T AFTER_##N();                                                                                                 \
        static const vec<T, 2> PAIRS_##N();                                                                            \
        static const vec<T, 3> TRIPLES_##N();                                                                          \
        static const vec<T, 4> __VA_ARGS__;                                                                            \
    };
template <class T, int N> struct components;
COMPONENTS(2, TRIPLES_2(x), TRIPLES_2(y))
COMPONENTS(3, TRIPLES_3(x), TRIPLES_3(y), TRIPLES_3(z))
COMPONENTS(4, TRIPLES_4(x), TRIPLES_4(y), TRIPLES_4(z), TRIPLES_4(w))

#define ARITHMETIC(op)                                                                                                 \
    friend vec operator op(vec, vec) { return {}; }                                                                    \
    vec &operator op##=(vec);
#define BITWISE(op)                                                                                                    \
    friend vec operator op(vec, vec) {                                                                                 \
        static_assert(is_integer<T>, #op " needs integers");                                                           \
        return {};                                                                                                     \
    }                                                                                                                  \
    vec &operator op##=(vec);
#define SHIFT(op)                                                                                                      \
    vec operator op(uint) const;                                                                                       \
    template <class U> vec operator op(vec<U, N>) const;
#define LOGICAL(op)                                                                                                    \
    friend vec<bool, N> operator op(vec, vec) { return {}; }

// A scalar converts to a vector by itself, and a vector to another only when asked.
template <class T, int N> struct vec : components<T, N> {
    vec() = default;
    vec(T);
    template <class U> explicit vec(vec<U, N>);
    template <class A, class B, class... C, class = typename only_if<(width<A> + width<B> + (width<C> + ... + 0)) == N>::type>
    vec(A, B, C...);
    T &operator[](int);
    T operator[](int) const;
    vec operator-() const;
    vec operator~() const;
    vec<bool, N> operator!() const;
    ARITHMETIC(+) ARITHMETIC(-) ARITHMETIC(*) ARITHMETIC(/)
    BITWISE(%) BITWISE(&) BITWISE(|) BITWISE(^)
    SHIFT(<<) SHIFT(>>)
    LOGICAL(==) LOGICAL(!=) LOGICAL(<) LOGICAL(<=) LOGICAL(>) LOGICAL(>=) LOGICAL(&&) LOGICAL(||)
};

template <class T, int Columns, int Rows> struct matrix {
    vec<T, Rows> columns[Columns];
    matrix() = default;
    explicit matrix(T diagonal);
    template <class U> explicit matrix(matrix<U, Columns, Rows>);
    template <class... A, class = typename only_if<(width<A> + ... + 0) == Columns * Rows>::type> matrix(A...);
    vec<T, Rows> &operator[](int);
    vec<T, Rows> operator[](int) const;
    matrix operator+(matrix) const;
    matrix operator-(matrix) const;
    matrix operator-() const;
    matrix operator*(T) const;
    vec<T, Rows> operator*(vec<T, Columns>) const;
    template <int N> matrix<T, N, Rows> operator*(matrix<T, N, Columns>) const;
    friend matrix operator*(T, matrix) { return {}; }
    friend vec<T, Columns> operator*(vec<T, Rows>, matrix) { return {}; }
};

#define VECTORS(T)                                                                                                     \
    using T##2 = vec<T, 2>; using T##3 = vec<T, 3>; using T##4 = vec<T, 4>;                                            \
    using packed_##T##2 = T##2; using packed_##T##3 = T##3; using packed_##T##4 = T##4;
#define MATRICES(T, C) using T##C##x2 = matrix<T, C, 2>; using T##C##x3 = matrix<T, C, 3>; using T##C##x4 = matrix<T, C, 4>;
VECTORS(bool) VECTORS(char) VECTORS(uchar) VECTORS(short) VECTORS(ushort) VECTORS(int) VECTORS(uint)
VECTORS(long) VECTORS(ulong) VECTORS(half) VECTORS(float)
MATRICES(half, 2) MATRICES(half, 3) MATRICES(half, 4) MATRICES(float, 2) MATRICES(float, 3) MATRICES(float, 4)

// Functions of each component. Scalars have an overload for each type, as in Metal, so mixed ones are ambiguous.

#define FLOATS(X, f) X(half, f) X(float, f)
#define INTEGERS(X, f) X(short, f) X(ushort, f) X(int, f) X(uint, f) X(long, f) X(ulong, f)
#define NUMBERS(X, f) FLOATS(X, f) INTEGERS(X, f)
#define IS_FLOATS is_float<T>
#define IS_INTEGERS is_integer<T>
#define IS_NUMBERS true
#define V vec<T, N>
#define VECTOR_OF(kind) template <class T, int N, class = typename only_if<IS_##kind>::type>
#define SCALAR_1(T, f) T f(T);
#define SCALAR_2(T, f) T f(T, T);
#define SCALAR_3(T, f) T f(T, T, T);
#define UNARY(kind, f) kind(SCALAR_1, f) VECTOR_OF(kind) V f(V);
#define BINARY(kind, f) kind(SCALAR_2, f) VECTOR_OF(kind) V f(V, like<V>); VECTOR_OF(kind) V f(like<T>, V);
#define TERNARY(kind, f) kind(SCALAR_3, f) VECTOR_OF(kind) V f(V, like<V>, like<V>);

UNARY(FLOATS, sin) UNARY(FLOATS, cos) UNARY(FLOATS, tan) UNARY(FLOATS, asin) UNARY(FLOATS, acos) UNARY(FLOATS, atan)
UNARY(FLOATS, sinh) UNARY(FLOATS, cosh) UNARY(FLOATS, tanh) UNARY(FLOATS, asinh) UNARY(FLOATS, acosh) UNARY(FLOATS, atanh)
UNARY(FLOATS, exp) UNARY(FLOATS, exp2) UNARY(FLOATS, log) UNARY(FLOATS, log2) UNARY(FLOATS, sqrt) UNARY(FLOATS, rsqrt)
UNARY(FLOATS, floor) UNARY(FLOATS, ceil) UNARY(FLOATS, rint) UNARY(FLOATS, round) UNARY(FLOATS, trunc)
UNARY(FLOATS, fract) UNARY(FLOATS, sign) UNARY(FLOATS, saturate) UNARY(NUMBERS, abs)
UNARY(INTEGERS, clz) UNARY(INTEGERS, ctz) UNARY(INTEGERS, popcount) UNARY(INTEGERS, reverse_bits)
BINARY(FLOATS, atan2) BINARY(FLOATS, pow) BINARY(FLOATS, fmod) BINARY(FLOATS, step) BINARY(INTEGERS, mulhi)
BINARY(NUMBERS, min) BINARY(NUMBERS, max)
TERNARY(FLOATS, fma) TERNARY(FLOATS, mix) TERNARY(FLOATS, smoothstep) TERNARY(NUMBERS, clamp)

#define SELECT(T, f) T f(T, T, bool);
NUMBERS(SELECT, select) SELECT(bool, select)
VECTOR_OF(NUMBERS) V select(V, like<V>, like<vec<bool, N>>);
VECTOR_OF(NUMBERS) V select(like<T>, V, like<vec<bool, N>>);
template <class T, int N, class = typename only_if<width<T> == 1>::type> V select(T, T, vec<bool, N>);

#define SPLIT(T, f) T ldexp(T, int); T frexp(T, int &); T modf(T, T &);
FLOATS(SPLIT, )
VECTOR_OF(FLOATS) V ldexp(V, like<vec<int, N>>);
VECTOR_OF(FLOATS) V frexp(V, vec<int, N> &);
VECTOR_OF(FLOATS) V modf(V, V &);
template <class T> T extract_bits(T, uint offset, uint count);
template <class T> T insert_bits(T, like<T>, uint offset, uint count);

// Functions of whole vectors and matrices

bool all(bool), any(bool);
template <int N> bool all(vec<bool, N>);
template <int N> bool any(vec<bool, N>);
VECTOR_OF(FLOATS) T dot(V, V);
VECTOR_OF(FLOATS) T length(V);
VECTOR_OF(FLOATS) T distance(V, V);
VECTOR_OF(FLOATS) V normalize(V);
VECTOR_OF(FLOATS) V reflect(V, V);
VECTOR_OF(FLOATS) V refract(V, V, like<T>);
VECTOR_OF(FLOATS) V faceforward(V, V, V);
template <class T> vec<T, 3> cross(vec<T, 3>, vec<T, 3>);
template <class T, int N> T determinant(matrix<T, N, N>);
template <class T, int Columns, int Rows> matrix<T, Rows, Columns> transpose(matrix<T, Columns, Rows>);

uint pack_float_to_snorm4x8(float4), pack_float_to_unorm4x8(float4);
uint pack_float_to_snorm2x16(float2), pack_float_to_unorm2x16(float2);
float4 unpack_snorm4x8_to_float(uint), unpack_unorm4x8_to_float(uint);
float2 unpack_snorm2x16_to_float(uint), unpack_unorm2x16_to_float(uint);

// Barriers and atomics

enum class mem_flags { mem_none, mem_device, mem_threadgroup, mem_texture };
mem_flags operator|(mem_flags, mem_flags);
void threadgroup_barrier(mem_flags), simdgroup_barrier(mem_flags);

enum memory_order { memory_order_relaxed };
template <class T> struct atomic { T hidden; };
using atomic_int = atomic<int>;
using atomic_uint = atomic<uint>;
using atomic_ulong = atomic<ulong>;
using atomic_float = atomic<float>;
#define ATOMIC(Result, name) template <class T> Result atomic_##name##_explicit(volatile atomic<T> *, like<T>, memory_order);
ATOMIC(void, store) ATOMIC(void, min) ATOMIC(void, max) ATOMIC(T, exchange) ATOMIC(T, fetch_add) ATOMIC(T, fetch_sub)
ATOMIC(T, fetch_min) ATOMIC(T, fetch_max) ATOMIC(T, fetch_and) ATOMIC(T, fetch_or) ATOMIC(T, fetch_xor)
template <class T> T atomic_load_explicit(const volatile atomic<T> *, memory_order);
template <class T> bool atomic_compare_exchange_weak_explicit(volatile atomic<T> *, T *, like<T>, memory_order, memory_order);

// Subgroups, whose functions take neither booleans nor 64-bit integers

template <class T> constexpr bool crosses_lanes = !__is_same(T, bool) && sizeof(T) <= 4;
template <class T, int N> constexpr bool crosses_lanes<vec<T, N>> = crosses_lanes<T>;
#define ACROSS(f, ...) template <class T> typename only_if<crosses_lanes<T>, T>::type f(__VA_ARGS__);
ACROSS(simd_sum, T) ACROSS(simd_product, T) ACROSS(simd_min, T) ACROSS(simd_max, T)
ACROSS(simd_and, T) ACROSS(simd_or, T) ACROSS(simd_xor, T) ACROSS(simd_broadcast_first, T)
ACROSS(simd_prefix_inclusive_sum, T) ACROSS(simd_prefix_inclusive_product, T)
ACROSS(simd_prefix_exclusive_sum, T) ACROSS(simd_prefix_exclusive_product, T)
ACROSS(simd_broadcast, T, ushort) ACROSS(simd_shuffle, T, ushort) ACROSS(simd_shuffle_xor, T, ushort)
ACROSS(simd_shuffle_up, T, ushort) ACROSS(simd_shuffle_down, T, ushort)
ACROSS(quad_broadcast, T, ushort) ACROSS(quad_shuffle_xor, T, ushort)
struct simd_vote { explicit operator uint64_t() const; };
simd_vote simd_ballot(bool);
bool simd_all(bool), simd_any(bool);

// Cooperative matrices

template <class T> struct simdgroup_matrix { T hidden; };
using simdgroup_half8x8 = simdgroup_matrix<half>;
using simdgroup_float8x8 = simdgroup_matrix<float>;
template <class T> void simdgroup_load(simdgroup_matrix<T> &, const volatile T *, ulong = 8, ulong2 = 0, bool = false);
template <class T> void simdgroup_store(simdgroup_matrix<T>, T *, ulong = 8, ulong2 = 0, bool = false);
template <class T, class U>
void simdgroup_multiply_accumulate(simdgroup_matrix<T> &, simdgroup_matrix<U>, simdgroup_matrix<U>, simdgroup_matrix<T>);

// Textures, whose methods take any arguments

enum class access { sample, read, write, read_write };
enum class component { x, y, z, w };
struct sampler {};
struct level { level(float); };
struct gradient2d { gradient2d(float2, float2); };
struct gradient3d { gradient3d(float3, float3); };
struct gradientcube { gradientcube(float3, float3); };
template <class T, class Texel> struct texture {
    Texel read(...) const, sample(...) const;
    vec<T, 4> gather(...) const, gather_compare(...) const;
    T sample_compare(...) const;
    void write(vec<T, 4>, ...) const;
    uint get_width(uint = 0) const, get_height(uint = 0) const, get_depth(uint = 0) const;
    uint get_array_size() const, get_num_mip_levels() const, get_num_samples() const;
};
#define TEXTURES(shape)                                                                                                \
    template <class T, access = access::sample> struct texture##shape : texture<T, vec<T, 4>> {};                      \
    template <class T, access = access::sample> struct depth##shape : texture<T, T> {};
TEXTURES(1d) TEXTURES(2d) TEXTURES(2d_array) TEXTURES(2d_ms) TEXTURES(3d) TEXTURES(cube) TEXTURES(cube_array)

} // namespace metal

// <simd/simd.h> puts the vector types outside the namespace as well.
#define GLOBAL(T) using metal::T##2, metal::T##3, metal::T##4, metal::packed_##T##2, metal::packed_##T##3, metal::packed_##T##4;
GLOBAL(bool) GLOBAL(char) GLOBAL(uchar) GLOBAL(short) GLOBAL(ushort) GLOBAL(int) GLOBAL(uint) GLOBAL(long) GLOBAL(ulong)
GLOBAL(half) GLOBAL(float)

// A shader may use any of these names.
#undef AFTER_2
#undef AFTER_3
#undef AFTER_4
#undef PAIRS_2
#undef PAIRS_3
#undef PAIRS_4
#undef TRIPLES_2
#undef TRIPLES_3
#undef TRIPLES_4
#undef COMPONENTS
#undef ARITHMETIC
#undef BITWISE
#undef SHIFT
#undef LOGICAL
#undef VECTORS
#undef MATRICES
#undef FLOATS
#undef INTEGERS
#undef NUMBERS
#undef IS_FLOATS
#undef IS_INTEGERS
#undef IS_NUMBERS
#undef V
#undef VECTOR_OF
#undef SCALAR_1
#undef SCALAR_2
#undef SCALAR_3
#undef UNARY
#undef BINARY
#undef TERNARY
#undef SELECT
#undef SPLIT
#undef ATOMIC
#undef ACROSS
#undef TEXTURES
#undef GLOBAL
