#include "twingrad/verify/cross/batched.h"

#include <algorithm>
#include <array>

#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/vmap.h"
#include "twingrad/composite/shape.h"
#include "twingrad/core/random.h"
#include "twingrad/verify/cross/agreement.h"

namespace twingrad::detail {
namespace {

std::vector<VmapOptions> mappings_of(const Point& inputs) {
  std::vector<VmapOptions> mappings;
  const auto add = [&](const auto& is_mapped) {
    VmapOptions mapping;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      mapping.in_dims.push_back(inputs[i].defined() && is_mapped(i) ? std::optional<std::int64_t>(0)
                                                                    : std::nullopt);
    const auto is_same = [&](const VmapOptions& other) { return other.in_dims == mapping.in_dims; };
    if (std::count(mapping.in_dims.begin(), mapping.in_dims.end(), 0) > 0 &&
        std::none_of(mappings.begin(), mappings.end(), is_same))
      mappings.push_back(mapping);
  };
  add([&](std::size_t i) { return can_vary(inputs[i]); });
  add([](std::size_t) { return true; });
  constexpr std::size_t kMostAlone = 8;
  for (std::size_t alone = 0; alone < std::min(inputs.size(), kMostAlone); ++alone)
    add([=](std::size_t i) { return i == alone; });
  return mappings;
}

// Over two samples.
Point looped(const Function& f, const Point& inputs, const VmapOptions& mapping) {
  std::array<Point, 2> results;
  for (std::int64_t k = 0; k < 2; ++k) {
    Point sample = inputs;
    for (std::size_t i = 0; i < sample.size(); ++i)
      sample[i] = mapping.in_dims[i] ? select(inputs[i], 0, k) : inputs[i];
    results[k] = f(sample);
  }
  Point stacked;
  for (std::size_t n = 0; n < results[0].size(); ++n)
    stacked.push_back(results[0][n].defined() ? stack({results[0][n], results[1][n]}) : Tensor());
  return stacked;
}

// One that calls `grad` for its inputs does not.
bool runs_off_tape(const Function& f, Point inputs) {
  for (Tensor& x : inputs) x = x.defined() ? x.detach() : x;
  try {
    f(inputs);
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNoGradient) throw;
    return false;
  }
}

// A loop and a batch would draw their numbers in different orders.
bool draws(const Function& f, const Point& inputs) {
  const std::vector<Value> values(inputs.begin(), inputs.end());
  const std::uint64_t start = default_generator().state().counter;
  derivatives(f, values, variables_in(values), 0);
  return default_generator().state().counter != start;
}

}  // namespace

CrossCheck check_batched(const Function& f, const std::vector<Tensor>& inputs,
                         const CheckOptions& options) {
  CrossCheck check{"vmap vs loop"};
  if (draws(f, inputs)) return check;
  const bool needs_tape = !runs_off_tape(f, inputs);
  // Batched ops are ordinary ops, whose higher orders have checks of their own.
  const int order = std::min(options.order, 2);
  for (const VmapOptions& mapping : mappings_of(inputs)) {
    std::vector<Value> batches;
    for (const Tensor& x : inputs) {
      const bool is_mapped = mapping.in_dims[batches.size()].has_value();
      batches.emplace_back(!is_mapped ? x : stack({x, can_vary(x) ? x * (33.0 / 32) : x}));
    }
    // Off the tape, an op may be batched in another way.
    const auto results = [&](const Function& over_batch, const Point& at) {
      Point all = derivatives(over_batch, batches, at, order);
      Point constants = stored_in(batches);
      auto next = at.begin();
      for (Tensor& x : constants) x = can_vary(x) ? (next++)->detach() : x;
      for (const Tensor& y : needs_tape ? Point() : over_batch(constants)) {
        if (y.defined()) all.push_back(y.detach());
      }
      return all;
    };
    const auto batched = [&](const Point& at) {
      return results([&](const Point& all) { return vmap(f, all, mapping); }, at);
    };
    const auto loop = [&](const Point& at) {
      return results([&](const Point& all) { return looped(f, all, mapping); }, at);
    };
    try {
      compare(check, variables_in(batches), {"under vmap", batched}, {"in a loop", loop},
              options.seed);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotCompilable) throw;
    }
  }
  return check;
}

}  // namespace twingrad::detail
