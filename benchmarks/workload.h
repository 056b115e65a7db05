// The workloads that twingrad is compared with its peers on. Each builds its inputs, untimed, and
// returns one whole step: recording, forward and backward.
#pragma once

#include <twingrad/twingrad.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace workloads {

namespace tg = twingrad;

using Tensors = std::vector<tg::Tensor>;
using Step = std::function<Tensors()>;

struct Workload {
  std::string name;
  Step (*prepare)();
  /// For a step so small that its C++ dominates: the same with a `Graph`.
  Step (*prepare_graph)() = nullptr;
};

std::vector<Workload> atomistic_workloads();
std::vector<Workload> dense_workloads();
std::vector<Workload> scatter_workloads();
std::vector<Workload> science_workloads();
std::vector<Workload> sparse_workloads();
std::vector<Workload> transform_workloads();

inline std::vector<Workload> all_workloads() {
  std::vector<Workload> all;
  for (const auto& family : {dense_workloads(), scatter_workloads(), sparse_workloads(),
                             transform_workloads(), science_workloads(), atomistic_workloads()}) {
    all.insert(all.end(), family.begin(), family.end());
  }
  return all;
}

/// For parameters as `layers` gives them.
tg::Tensor mlp(const Tensors& parameters, tg::Tensor h,
               tg::Tensor (*activation)(const tg::Tensor&));

/// The value, then its gradients.
Tensors with_gradients(const tg::Tensor& value, const Tensors& inputs);

/// A step whose results are f(x), then the gradient for x.
Step forward_and_backward(const std::function<tg::Tensor(const tg::Tensor&)>& f,
                          const tg::Tensor& x, const tg::Tensor& cotangent);

// The peers make the same inputs from the same seeds.

/// float32 within `bound` of `centre`.
tg::Tensor uniform(std::uint64_t seed, const tg::Shape& shape, double bound = 1, double centre = 0);
/// int64 in [0, limit).
tg::Tensor integers(std::uint64_t seed, const tg::Shape& shape, std::int64_t limit);
/// Weights [out, in] and biases [out], alternating, which require gradients.
Tensors layers(const std::vector<std::int64_t>& widths, double gain = 1);

inline constexpr std::int64_t kNodes = 50'000;
/// [2, about a million]: distinct edges in row-major order, whose rows have skewed counts.
tg::Tensor graph_edges();

/// A random projection of the elements, so that signs and positions count.
double checksum(const tg::Tensor& x);

}  // namespace workloads
