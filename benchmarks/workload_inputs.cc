#include <cmath>
#include <numeric>

#include "workload.h"

namespace workloads {
namespace {

// SplitMix64's output for element i of a seed's stream.
std::uint64_t bits(std::uint64_t seed, std::uint64_t i) {
  std::uint64_t z = ((seed << 32) + i + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

double unit(std::uint64_t seed, std::uint64_t i) {
  return static_cast<double>(bits(seed, i) >> 40) * 0x1p-24;
}

template <class F>
tg::Tensor generated(const tg::Shape& shape, F element) {
  std::vector<decltype(element(0))> values(
      std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies()));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = element(i);
  return tg::tensor(values, shape);
}

}  // namespace

tg::Tensor uniform(std::uint64_t seed, const tg::Shape& shape, double bound, double centre) {
  return generated(shape, [=](std::uint64_t i) {
    return static_cast<float>(centre - bound + 2 * bound * unit(seed, i));
  });
}

tg::Tensor integers(std::uint64_t seed, const tg::Shape& shape, std::int64_t limit) {
  return generated(
      shape, [=](std::uint64_t i) { return static_cast<std::int64_t>(bits(seed, i) % limit); });
}

Tensors layers(const std::vector<std::int64_t>& widths, double gain) {
  Tensors parameters;
  for (std::size_t k = 0; k + 1 < widths.size(); ++k) {
    const double bound = gain / std::sqrt(widths[k]);
    parameters.push_back(uniform(100 + 2 * k, {widths[k + 1], widths[k]}, bound).requires_grad_());
    parameters.push_back(uniform(101 + 2 * k, {widths[k + 1]}, bound).requires_grad_());
  }
  return parameters;
}

tg::Tensor graph_edges() {
  const tg::Shape edges{1'000'000};
  const tg::Tensor rows = generated(edges, [](std::uint64_t i) {
    return static_cast<std::int64_t>(kNodes * (unit(50, i) * unit(50, i)));
  });
  const tg::Tensor keys = tg::unique(rows * kNodes + integers(51, edges, kNodes));
  return tg::stack({tg::div(keys, kNodes, {tg::Rounding::kFloor}), keys % kNodes});
}

double checksum(const tg::Tensor& x) {
  const std::vector<double> values = x.to_vector<double>();
  double total = 0;
  for (std::size_t i = 0; i < values.size(); ++i) total += values[i] * (2 * unit(9, i) - 1);
  return total;
}

}  // namespace workloads
