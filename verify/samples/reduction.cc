// Reductions and scans.
#include <cmath>

#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

Samples over_dims(Maker& m) {
  return {{m.any({})},
          {m.any({2, 3})},
          {m.strided({2, 3}), 0},
          {m.any({2, 3, 2}), 1, true},
          {m.any({2, 3, 2}), List{0, -1}}};
}

// Rows with no zero, one, two, and only zeros.
Tensor rows_with_zeros(Maker& m) { return m.with_zeros({4, 4}, {5, 8, 10, 12, 13, 14, 15}); }

// Each pair of `exclusive` and `reverse`, after each list of leading arguments.
Samples in_every_direction(const Samples& leading) {
  Samples samples;
  for (const List& arguments : leading) {
    for (const int flags : {0, 1, 2, 3}) {
      List& sample = samples.emplace_back(arguments);
      sample.insert(sample.end(), {flags % 2 == 1, flags / 2 == 1});
    }
  }
  return samples;
}

}  // namespace

void add_reduction_samples(SampleTable& table) {
  add(table, "mean amax amin logsumexp any all", over_dims);
  add(table, "sum", [](Maker& m) {
    Samples samples = over_dims(m);
    samples.push_back({m.any({2, 0}), 1});
    return samples;
  });
  add(table, "mean_square", [](Maker& m) -> Samples {
    return {{m.any({})}, {m.strided({2, 19})}};
  });
  add(table, "sum_to", [](Maker& m) -> Samples { return {{m.any({2, 3, 4}), List{3, 1}}}; });
  add(table, "prod", [](Maker& m) {
    Samples samples = over_dims(m);
    samples.insert(samples.end(),
                   {{rows_with_zeros(m), 1}, {rows_with_zeros(m), 0}, {m.any({2, 0}), 1}});
    return samples;
  });
  add(table, "prod_grad", [](Maker& m) -> Samples {
    return {{m.any({4, 1}), rows_with_zeros(m), 1}, {m.any({2, 1, 2}), m.any({2, 3, 2}), 1}};
  });
  add(table, "var std", [](Maker& m) -> Samples {
    return {{m.any({2, 3})}, {m.strided({4, 2}), 0, 0}, {m.any({2, 3, 2}), List{0, 2}, 1, true}};
  });
  add(table, "norm", [](Maker& m) -> Samples {
    Samples samples = {{m.with_zeros({4}, {1})}, {m.any({2, 3, 2}), 2, List{0, 2}, true}};
    for (const double p : {0.0, 1.0, 3.0, 4.0, -1.5}) samples.push_back({m.any({2, 3}), p, 1});
    const Tensor distinct = m.values({3}, {0.5, -2, 1});
    samples.insert(samples.end(), {{distinct, INFINITY}, {distinct, -INFINITY}});
    return samples;
  });

  add(table, "cumsum cumprod", [](Maker& m) {
    return in_every_direction({{m.any({}), 0},
                               {rows_with_zeros(m), -1},
                               {rows_with_zeros(m), 0},
                               {m.strided({1, 2, 3, 1, 2}), 2},
                               {m.any({2, 0}), 1}});
  });
  add(table, "cumprod_grad", [](Maker& m) {
    return in_every_direction({{m.any({4, 4}), rows_with_zeros(m), 1}});
  });
  add(table, "cumprod_slope cumprod_slope_grad", [](Maker& m) {
    return in_every_direction({{rows_with_zeros(m), List{m.any({4, 4}), m.any({4, 4})}, 1}});
  });
  add(table, "chain_scan", [](Maker& m) -> Samples {
    return {{rows_with_zeros(m), rows_with_zeros(m), 1}};
  });
  add(table, "linear_scan", [](Maker& m) -> Samples {
    return {{m.any({}), m.any({}), 0},
            {rows_with_zeros(m), m.any({4, 4}), 1},
            {rows_with_zeros(m), m.strided({4, 4}), 0, true},
            {m.any({3}), m.any({2, 1}), -1, true}};
  });
  add(table, "cummax cummin logcumsumexp", [](Maker& m) -> Samples {
    return {{m.any({2, 5}), 1}, {m.strided({3, 2}), 0}, {m.any({}), 0}};
  });
  add(table, "diff", [](Maker& m) -> Samples {
    return {{m.any({2, 4})}, {m.any({3, 2}), 2, 0, m.any({1, 2})}};
  });
  add(table, "trapezoid", [](Maker& m) -> Samples {
    return {{m.any({2, 4}), {}, 0.5}, {m.any({3, 2}), m.any({3}), 1, 0}};
  });
  add(table, "normalize", [](Maker& m) -> Samples {
    return {{m.any({2, 3})}, {m.any({3}), 3, 0}};
  });
}

}  // namespace twingrad::detail
