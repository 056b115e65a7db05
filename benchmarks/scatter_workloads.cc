#include "workload.h"

namespace workloads {
namespace {

using tg::Tensor;

constexpr std::int64_t kRows = 500'000;
constexpr std::int64_t kAtoms = 2000;
constexpr std::int64_t kEdges = 60'000;

Step scatter_sum() {
  return forward_and_backward(
      [index = integers(2, {kRows}, kNodes)](const Tensor& src) {
        return tg::scatter_sum(src, index, {.dim = 0, .dim_size = kNodes});
      },
      uniform(1, {kRows, 32}), uniform(3, {kNodes, 32}));
}

Step scatter_max() {
  return forward_and_backward(
      [index = integers(2, {kRows}, kNodes)](const Tensor& src) {
        return tg::scatter_max(src, index, {.dim = 0, .dim_size = kNodes}).values;
      },
      uniform(1, {kRows, 32}), uniform(3, {kNodes, 32}));
}

Step scatter_softmax() {
  return forward_and_backward(
      [index = integers(2, {kRows}, kNodes)](const Tensor& src) {
        return tg::scatter_softmax(src, index, {.dim = 0, .dim_size = kNodes});
      },
      uniform(1, {kRows, 8}), uniform(3, {kRows, 8}));
}

Step segment_mean() {
  const Tensor rows = tg::select(graph_edges(), 0, 0);
  return forward_and_backward(
      [pointers = tg::searchsorted(rows, tg::arange(kNodes + 1))](const Tensor& src) {
        return tg::segment_mean_csr(src, pointers);
      },
      uniform(1, {rows.numel(), 16}), uniform(2, {kNodes, 16}));
}

// Force matching: a second derivative through gather and scatter.
Step force_field() {
  const Tensor source = integers(1, {kEdges}, kAtoms);
  const Tensor target = (source + 1 + integers(2, {kEdges}, kAtoms - 1)) % kAtoms;
  return [source, target, positions = uniform(3, {kAtoms, 3}).requires_grad_(),
          forces = uniform(4, {kAtoms, 3}, 0.01), features = uniform(5, {kAtoms, 32}),
          centres = tg::arange(0, 3.1, 0.2), p = layers({16, 32, 32, 32, 32, 1})] {
    const Tensor d =
        tg::index_select(positions, 0, target) - tg::index_select(positions, 0, source);
    const Tensor r = tg::sqrt(tg::sum(d * d, 1, {.keepdim = true}));
    const Tensor bases = tg::exp(-4.0 * tg::square(r - centres)) / (1.0 + r);
    const Tensor filters = tg::linear(tg::silu(tg::linear(bases, p[0], p[1])), p[2], p[3]);
    Tensor h = features;
    for (const std::size_t k : {4, 6}) {
      const Tensor messages = tg::index_select(h, 0, source) * filters;
      h = h + tg::silu(tg::linear(tg::scatter_sum(messages, target, {.dim = 0, .dim_size = kAtoms}),
                                  p[k], p[k + 1]));
    }
    const Tensor slope =
        tg::grad(tg::sum(tg::linear(h, p[8], p[9])), positions, {.create_graph = true});
    // The last bias shifts the energy and no force.
    return with_gradients(tg::mean(tg::square(slope + forces)), {p.begin(), p.end() - 1});
  };
}

}  // namespace

std::vector<Workload> scatter_workloads() {
  return {{"scatter_sum", scatter_sum},
          {"scatter_max", scatter_max},
          {"scatter_softmax", scatter_softmax},
          {"segment_mean", segment_mean},
          {"force_field", force_field}};
}

}  // namespace workloads
