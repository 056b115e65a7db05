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
      "neg abs sign reciprocal square exp expm1 sin cos atan sinh cosh tanh asinh erf erfc conj "
      "real imag isnan isinf isfinite logical_not sigmoid logsigmoid relu silu gelu_tanh",
      one_operand);
  add(table, "sqrt rsqrt log log1p", [](Maker& m) -> Samples { return {{m.positive({19})}}; });
  add(table, "tan asin acos atanh",
      [](Maker& m) -> Samples { return {{m.within({19}, -0.8, 0.8)}}; });
  add(table, "acosh", [](Maker& m) -> Samples { return {{m.within({19}, 1.3, 4)}}; });
  add(table, "floor ceil round relu6", [](Maker& m) -> Samples { return {{off_grid(m)}}; });
  add(table, "softplus leaky_relu elu", [](Maker& m) -> Samples {
    return {{m.any({19})}, {m.strided({2, 3}), 0.3}};
  });
  add(table, "gelu", [](Maker& m) -> Samples { return {{m.any({19})}, {m.any({4}), "tanh"}}; });
  add(table, "clamp", [](Maker& m) -> Samples {
    return {{off_grid(m), -1, 2},
            {off_grid(m), 0},
            {off_grid(m), {}, 0.5},
            {off_grid(m), off_grid_divisor(m), 2}};
  });
}

void add_unary_grad_samples(SampleTable& table) {
  add(table,
      "reciprocal_grad square_grad sqrt_grad rsqrt_grad expm1_grad sin_grad "
      "cos_grad tan_grad atan_grad sinh_grad cosh_grad tanh_grad asinh_grad erf_grad erfc_grad "
      "sigmoid_grad logsigmoid_grad softplus_grad relu_grad silu_grad gelu_grad gelu_tanh_grad",
      [](Maker& m) -> Samples {
        return {{m.any({19}), m.any({19})}, {m.any({}), m.any({3})}};
      });
  add(table, "log1p_grad asin_grad acos_grad atanh_grad", [](Maker& m) -> Samples {
    return {{m.any({19}), m.within({19}, -0.8, 0.8)}};
  });
  add(table, "acosh_grad", [](Maker& m) -> Samples {
    return {{m.any({19}), m.within({19}, 1.3, 4)}};
  });
  add(table, "relu6_grad", [](Maker& m) -> Samples { return {{m.any({2, 3}), off_grid(m)}}; });
  add(table, "leaky_relu_grad elu_grad", [](Maker& m) -> Samples {
    return {{m.any({19}), m.any({19}), 0.3}};
  });
  add(table, "tanh_double_grad silu_double_grad", [](Maker& m) -> Samples {
    return {{m.any({19}), m.any({19}), m.any({19})}};
  });
}

void add_binary_samples(SampleTable& table) {
  add(table, "mul div atan2 logaddexp complex eq ne lt le gt ge logical_and logical_or",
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

void add_elementwise_samples(SampleTable& table) {
  add_unary_samples(table);
  add_unary_grad_samples(table);
  add_binary_samples(table);
}

}  // namespace twingrad::detail
