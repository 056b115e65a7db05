#include <algorithm>
#include <cmath>

#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

Samples one_operand(Maker& m) {
  return {{m.any({})}, {m.any({19})}, {m.strided({2, 3})}, {m.any({0, 2})}};
}

// Kinks lie at whole numbers and halves, and between operands that are equal or in a whole ratio.
Tensor off_grid(Maker& m) { return m.values({2, 3}, {-2.3, -0.7, 0.2, 1.3, 2.8, 6.7}); }
Tensor off_grid_divisor(Maker& m) { return m.values({3}, {0.9, -1.6, 1.1}); }

Samples two_operands(Maker& m) {
  return {{m.any({2, 3}), m.strided({2, 3})},
          {m.any({2, 1, 3}), m.any({4, 1})},
          {m.any({}), m.any({19})},
          {m.any({3}), 1.75},
          {-2, m.any({3})},
          {m.any({0, 3}), m.any({1})}};
}

Samples apart(Maker& m) {
  return {{off_grid(m), off_grid_divisor(m)}, {off_grid(m), 0.6}, {2.5, off_grid_divisor(m)}};
}

void add_unary_samples(SampleTable& table) {
  add(table,
      "neg abs sign conj real imag isnan isinf isfinite logical_not angle nan_to_num mish log_ndtr",
      one_operand);
  add(table, "floor ceil round trunc relu6 hardsigmoid hardswish softsign",
      [](Maker& m) -> Samples { return {{off_grid(m)}}; });
  add(table, "softplus leaky_relu elu", [](Maker& m) -> Samples {
    return {{m.any({19})}, {m.strided({2, 3}), 0.3}};
  });
  add(table, "round", [](Maker& m) -> Samples { return {{off_grid(m) / 10, 1}}; });
  add(table, "sinc", [](Maker& m) -> Samples { return {{m.with_zeros({5}, {2})}, {off_grid(m)}}; });
  add(table, "lgamma digamma", [](Maker& m) -> Samples {
    return {{m.positive({3})}, {off_grid(m)}};
  });
  add(table, "polygamma", [](Maker& m) -> Samples {
    return {{1, m.positive({3})}, {2, off_grid(m)}};
  });
  add(table, "erfinv", [](Maker& m) -> Samples { return {{m.within({5}, -0.9, 0.9)}}; });
  add(table, "gelu", [](Maker& m) -> Samples { return {{m.any({19})}, {m.any({4}), "tanh"}}; });
  add(table, "clamp", [](Maker& m) -> Samples {
    return {{off_grid(m), -1, 2},
            {off_grid(m), 0},
            {off_grid(m), {}, 0.5},
            {off_grid(m), off_grid_divisor(m), 2}};
  });
}

void add_unary_grad_samples(SampleTable& table) {
  add(table, "relu6_grad", [](Maker& m) -> Samples { return {{m.any({2, 3}), off_grid(m)}}; });
  add(table, "leaky_relu_grad elu_grad", [](Maker& m) -> Samples {
    return {{m.any({19}), m.any({19}), 0.3}};
  });
}

void add_binary_samples(SampleTable& table) {
  add(table,
      "mul div chain_mul chain_both chain_div chain_flat atan2 logaddexp complex eq ne lt le gt ge "
      "logical_and logical_or",
      two_operands);
  add(table, "add sub", [](Maker& m) {
    Samples samples = two_operands(m);
    samples.push_back({m.any({2, 3}), m.any({3}), -0.75});
    return samples;
  });
  add(table, "add_scaled", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), m.any({3}), 0.25}, {m.any({3}), m.any({3}), m.any({})}};
  });
  add(table, "maximum minimum remainder div_floor div_trunc", apart);
  add(table, "fmax fmin", [](Maker& m) -> Samples {
    return {{off_grid(m), off_grid_divisor(m)}, {off_grid(m), 0.6}};
  });
  add(table, "hypot swiglu", [](Maker& m) -> Samples { return {{m.any({2, 3}), m.any({3})}}; });
  add(table, "xlogy", [](Maker& m) -> Samples {
    return {{m.with_zeros({2, 3}, {1}), m.positive({3})}};
  });
  add(table, "lerp", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), m.any({3}), m.any({2, 1})}, {m.any({3}), m.any({3}), 0.25}};
  });
  add(table, "pow", [](Maker& m) -> Samples {
    return {{m.positive({2, 3}), m.any({3})},
            {m.positive({3}), 0.5},
            {m.positive({3}), -1.25},
            {1.5, m.any({3})},
            {m.any({3}), -1},
            {m.with_zeros({3}, {1}), 0},
            {m.with_zeros({3}, {1}), 1},
            {m.with_zeros({3}, {1}), 2},
            {m.with_zeros({3}, {1}), 3},
            {m.with_zeros({3}, {1}), 4},
            {m.positive({2}), m.with_zeros({2}, {0})}};
  });
  add(table, "chain_pow", [](Maker& m) -> Samples {
    return {{m.with_zeros({2, 3}, {1}), m.positive({2, 3}), m.any({3})},
            {m.any({3}), m.any({3}), -3}};
  });
  add(table, "where", [](Maker& m) -> Samples {
    return {{m.flags({2, 3}), m.any({2, 3}), m.any({3})}, {m.flags({4}), 0, m.any({2, 1})}};
  });
  add(table, "div_grad", [](Maker& m) -> Samples {
    return {{m.any({19}), m.any({19}), m.any({19})}, {m.any({2, 3}), m.any({2, 1}), m.any({3})}};
  });
  add(table, "div_double_grad", [](Maker& m) -> Samples {
    const Shape s{2, 3};
    return {{m.any(s), m.any(s), m.any(s), m.any(s), m.strided(s)},
            {m.any(s), m.any({2, 1}), m.any({3}), m.any(s), m.any({})},
            {m.any(s), {}, m.any(s), m.any(s)},
            {m.any(s), m.any(s), m.any(s), {}, m.any(s)},
            {m.any(s), m.any(s), m.any(s)}};
  });
}

}  // namespace

Samples generated_samples(const Op& op, Maker& m) {
  const double low = op.primitive.domain->low;
  const double high = op.primitive.domain->high;
  const auto inside = [&](const Shape& shape) {
    if (std::isinf(low) && std::isinf(high)) return m.any(shape);
    if (std::isinf(high)) return m.positive(shape) + low;
    if (std::isinf(low)) return high - m.positive(shape);
    const double margin = (high - low) / 10;
    return m.within(shape, low + margin, high - margin);
  };
  if (!op.has(kBackward)) {
    return {{inside({})}, {inside({19})}, {transpose(inside({3, 2}), 0, 1)}, {inside({0, 2})}};
  }
  // A backward op takes its cotangents first.
  const std::string_view signature = op.function.signature;
  Samples samples(2);
  for (auto count = std::count(signature.begin(), signature.end(), ','); count > 0; --count) {
    samples[0].push_back(m.any({19}));
    samples[1].push_back(m.any({}));
  }
  samples[0].push_back(inside({19}));
  samples[1].push_back(inside({3}));
  return samples;
}

void add_elementwise_samples(SampleTable& table) {
  add_unary_samples(table);
  add_unary_grad_samples(table);
  add_binary_samples(table);
}

}  // namespace twingrad::detail
