// Scatter and segment ops, and the ops on groups beneath them.
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

// Groups of two, none, three and one.
Tensor unsorted() { return tensor({2, 0, 3, 2, 0, 2}); }
Tensor sorted_lines() { return tensor({{0, 0, 2, 2}, {1, 1, 1, 3}}); }
// The first and last elements of five are in no segment.
Tensor pointer_lines() { return tensor({{1, 3, 3, 4}, {0, 0, 2, 4}}); }
// Zeros in the first column: one in the first group and two in the third.
Tensor grouped_zeros(Maker& m) { return m.with_zeros({1, 6, 2}, {0, 2, 6}); }

Samples scattered(Maker& m) {
  return {{m.any({6}), unsorted()},
          {m.strided({2, 6, 2}), unsorted(), 1},
          {m.any({2, 4, 2}), m.indices({2, 4}, 2), 1},
          {m.any({4, 2}), m.indices({4, 2}, 2), 0}};
}

Samples scattered_with_initial(Maker& m) {
  Samples samples = scattered(m);
  samples.push_back({m.any({6, 2}), unsorted(), 0, m.within({5, 2}, 1.8, 3)});
  samples.push_back({m.any({0}), m.indices({0}, 1), 0, {}, 2});
  return samples;
}

void add_group_samples(SampleTable& table) {
  add(table, "group_by group_by_sorted", [](Maker& /*m*/) -> Samples {
    return {{sorted_lines(), 4}};
  });
  add(table, "group_by_pointers", [](Maker& /*m*/) -> Samples { return {{pointer_lines(), 5}}; });
  add(table,
      "group_sum group_mean group_max group_min group_softmax group_log_softmax group_logsumexp",
      [](Maker& m) -> Samples {
        return {{m.any({2, 6, 2}), unsorted(), 4}};
      });
  add(table, "group_spread", [](Maker& m) -> Samples {
    return {{m.any({2, 4, 2}), unsorted(), 4}};
  });
  add(table, "group_prod", [](Maker& m) -> Samples { return {{grouped_zeros(m), unsorted(), 4}}; });
  add(table, "group_prod_grad", [](Maker& m) -> Samples {
    return {{m.any({1, 4, 2}), grouped_zeros(m), unsorted(), 4}};
  });
  add(table, "group_extreme_grad group_logsumexp_grad", [](Maker& m) -> Samples {
    return {{m.any({1, 4, 2}), m.any({1, 6, 2}), unsorted(), 4}};
  });
  add(table, "group_softmax_grad group_log_softmax_grad", [](Maker& m) -> Samples {
    return {{m.any({1, 6, 2}), m.any({1, 6, 2}), unsorted(), 4}};
  });
}

}  // namespace

void add_scatter_samples(SampleTable& table) {
  add_group_samples(table);
  add(table, "scatter_sum scatter_add scatter_min scatter_max", scattered_with_initial);
  add(table, "scatter_mean scatter_std scatter_logsumexp scatter_softmax scatter_log_softmax",
      scattered);
  add(table, "scatter_mul", [](Maker& m) {
    Samples samples = scattered_with_initial(m);
    samples.push_back({grouped_zeros(m), unsorted(), 1});
    return samples;
  });
  add(table, "scatter", [](Maker& m) -> Samples {
    return {{m.any({6}), unsorted(), 0, {}, 5, "mean"}};
  });

  add(table,
      "segment_coo segment_sum_coo segment_add_coo segment_mean_coo segment_min_coo "
      "segment_max_coo",
      [](Maker& m) -> Samples {
        return {{m.any({3, 2}), tensor({0, 2, 2})}, {m.strided({2, 4, 2}), sorted_lines(), {}, 5}};
      });
  add(table,
      "segment_csr segment_sum_csr segment_add_csr segment_mean_csr segment_min_csr "
      "segment_max_csr",
      [](Maker& m) -> Samples {
        return {{m.any({3, 2}), tensor({0, 1, 1, 3})}, {m.strided({2, 5, 2}), pointer_lines()}};
      });
  add(table, "gather_coo", [](Maker& m) -> Samples {
    return {{m.any({2, 4, 2}), sorted_lines()}};
  });
  add(table, "gather_csr", [](Maker& m) -> Samples {
    return {{m.any({2, 3, 2}), pointer_lines()}};
  });
}

}  // namespace twingrad::detail
