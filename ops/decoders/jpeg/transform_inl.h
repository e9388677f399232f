// This file is included inside a namespace, once for scalars and once for each SIMD target, because
// a function is compiled for the instruction set of the place that defines it.

// Computes the inverse transform along one axis, by the method of Loeffler, Ligtenberg and Moschytz
// with 13-bit factors. `Math` has Narrow and Wide numbers of 16 and 32 bits, whose sums wrap, as
// libjpeg-turbo's do on x86. Sums wrap only for files that no encoder writes.
template <int kShift, typename Math, typename Narrow>
FEEDLINE_HOST_DEVICE inline __attribute__((always_inline)) void Transform(Narrow (&v)[8]) {
  const auto ends = Math::Pair(Math::Add(v[0], v[4]), Math::Subtract(v[0], v[4]));
  const auto middles = Math::Pair(v[2], v[6]);
  const auto half = Math::Constant(1 << (kShift - 1));
  const auto sum = Math::Dot(ends, 8192, 0) + half;
  const auto difference = Math::Dot(ends, 0, 8192) + half;
  const auto outer = Math::Dot(middles, 10703, 4433);
  const auto inner = Math::Dot(middles, 4433, -10704);

  const auto sums = Math::Pair(Math::Add(v[7], v[3]), Math::Add(v[5], v[1]));
  const auto far = Math::Pair(v[7], v[1]);
  const auto near = Math::Pair(v[5], v[3]);
  const auto first = Math::Dot(sums, -6436, 9633);
  const auto second = Math::Dot(sums, 9633, 6437);

  Math::template Butterfly<kShift>(sum + outer, Math::Dot(far, -7373, 4926) + second, v[0], v[7]);
  Math::template Butterfly<kShift>(sum - outer, Math::Dot(far, -4927, -7373) + first, v[3], v[4]);
  Math::template Butterfly<kShift>(difference + inner, Math::Dot(near, -20995, 4177) + first, v[1],
                                   v[6]);
  Math::template Butterfly<kShift>(difference - inner, Math::Dot(near, -4176, -20995) + second,
                                   v[2], v[5]);
}
