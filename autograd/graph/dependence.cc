// Each element of each value gets the set of the argument's elements on which it depends. Elements
// hold only the number of their set, so a sum that is broadcast again costs one set.
#include "twingrad/autograd/graph/dependence.h"

#include <algorithm>
#include <numeric>

#include "twingrad/autograd/graph/reach.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/tape/rule_call.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/sparse/buckets.h"
#include "twingrad/core/sparse/pattern.h"

namespace twingrad::detail {
namespace {

using std::int64_t;
using Numbers64 = std::vector<int64_t>;

// Set 0 is empty, and set j + 1 has only element j.
class Sets {
 public:
  explicit Sets(int64_t elements) : ends_(elements + 2), members_(elements), stamps_(elements) {
    std::iota(ends_.begin() + 1, ends_.end(), 0);
    std::iota(members_.begin(), members_.end(), 0);
  }

  std::span<const int64_t> operator[](int64_t set) const {
    return {members_.data() + ends_[set], members_.data() + ends_[set + 1]};
  }

  /// For each key, the union of the sets that have it.
  Numbers64 united(const Numbers64& keys, const Numbers64& sets, int64_t count) {
    const Buckets buckets(keys, sets, count);
    Numbers64 unions(count);
    for (int64_t key = 0; key < count; ++key) {
      const bool repeats = key > 0 && std::ranges::equal(buckets[key], buckets[key - 1]);
      unions[key] = repeats ? unions[key - 1] : union_of(buckets[key]);
    }
    return unions;
  }

 private:
  int64_t union_of(std::span<const int64_t> sets) {
    if (sets.size() <= 1) return sets.empty() ? 0 : sets[0];
    ++stamp_;
    found_.clear();
    int64_t largest = 0;
    int64_t previous = 0;
    for (const int64_t set : sets) {
      if (std::exchange(previous, set) == set) continue;
      if ((*this)[set].size() > (*this)[largest].size()) largest = set;
      for (const int64_t j : (*this)[set]) {
        if (std::exchange(stamps_[j], stamp_) != stamp_) found_.push_back(j);
      }
    }
    if (found_.size() == (*this)[largest].size()) return largest;
    std::sort(found_.begin(), found_.end());
    members_.insert(members_.end(), found_.begin(), found_.end());
    ends_.push_back(std::ssize(members_));
    return std::ssize(ends_) - 2;
  }

  Numbers64 ends_;
  Numbers64 members_;
  Numbers64 stamps_;  // For each element, the last union that met it.
  int64_t stamp_ = 0;
  Numbers64 found_;
};

// Pairs of a position and a set that is not empty.
struct Links {
  void add(int64_t position, int64_t set) {
    if (position < 0 || set == 0) return;
    positions.push_back(position);
    sets.push_back(set);
  }

  Numbers64 positions;
  Numbers64 sets;
};

Numbers64 blocks_in(const Tensor& numbers, const Shape& shape) {
  return broadcast_to(numbers, shape).to_vector<int64_t>();
}

// The set of each element of a value. It is empty if they all are.
using Dependence = Numbers64;

class Tracer {
 public:
  Tracer(int64_t elements, Device device) : sets_(elements), device_(device) {}

  const Sets& sets() const { return sets_; }

  std::vector<Dependence> run(const Equations& equations, std::vector<Dependence> arguments) {
    std::vector<Dependence> known(equations.values.size());
    for (std::size_t i = 0; i < arguments.size(); ++i)
      known[equations.arguments[i]] = std::move(arguments[i]);
    for (const Equation& equation : equations.list) {
      const bool depends =
          std::any_of(equation.inputs.begin(), equation.inputs.end(),
                      [&](ValueId id) { return id != kNoValue && !known[id].empty(); });
      if (depends && !equation.is_stopped && equation.op->primitive.backward != zero_gradient)
        step(equation, equations.values, known);
      for (const ValueId id : equation.last_reads) known[id] = Dependence();
    }
    std::vector<Dependence> results;
    for (const ValueId id : equations.results)
      results.push_back(id == kNoValue ? Dependence() : known[id]);
    return results;
  }

 private:
  void step(const Equation& equation, const std::vector<GraphValue>& values,
            std::vector<Dependence>& known) {
    const Op& op = *equation.op;
    auto* rule = op.primitive.reach;
    if (rule == nullptr && op.has(kElementwise)) rule = reach_in_place;
    if (rule == nullptr && op.primitive.composite != nullptr && composed(equation, values, known))
      return;
    std::vector<Shape> shapes;
    Tensors indices;
    for (const ValueId id : equation.inputs) {
      const Tensor x = id == kNoValue ? Tensor() : values[id].constant;
      shapes.push_back(id == kNoValue ? Shape() : values[id].shape);
      indices.push_back(x.defined() && !is_differentiable(x.dtype()) ? x.to(Device::cpu())
                                                                     : Tensor());
    }
    const DeviceGuard on_host(Device::cpu());
    for (const ValueId output : equation.outputs) {
      if (output == kNoValue || !is_differentiable(values[output].dtype)) continue;
      ReachCall r{op, equation.attrs, shapes, indices, values[output].shape};
      Links links;
      for (; r.input < shapes.size(); ++r.input) {
        const ValueId input = equation.inputs[r.input];
        if (input == kNoValue || known[input].empty()) continue;
        const auto all = [] { return Blocks{ones({}, {kInt64}), ones({}, {kInt64})}; };
        link(r, rule != nullptr ? rule(r) : all(), known[input], links);
      }
      if (!links.sets.empty())
        known[output] = sets_.united(links.positions, links.sets, checked_numel(r.output_shape));
    }
  }

  void link(const ReachCall& r, const Blocks& blocks, const Dependence& input, Links& links) {
    const Numbers64 of_input =
        blocks.of_input.defined() ? blocks_in(blocks.of_input, r.input_shape()) : Numbers64();
    const auto add_inputs = [&](Links& to) {
      for (int64_t n = 0; n < std::ssize(input); ++n)
        to.add(of_input.empty() ? n : of_input[n] - 1, input[n]);
    };
    if (!blocks.of_output.defined()) return add_inputs(links);
    Dependence merged;
    if (!of_input.empty()) {
      Links by_block;
      add_inputs(by_block);
      merged = sets_.united(by_block.positions, by_block.sets, std::ranges::max(of_input));
    }
    const Dependence& of_blocks = of_input.empty() ? input : merged;
    const Numbers64 of_output = blocks_in(blocks.of_output, r.output_shape);
    for (int64_t n = 0; n < std::ssize(of_output); ++n) {
      if (of_output[n] > 0 && of_output[n] <= std::ssize(of_blocks))
        links.add(n, of_blocks[of_output[n] - 1]);
    }
  }

  // False if the composite is a user's, and cannot be recorded without the real values.
  bool composed(const Equation& equation, const std::vector<GraphValue>& values,
                std::vector<Dependence>& known) {
    std::vector<Tensor> examples;
    std::vector<Dependence> arguments;
    const auto is_argument = [&](ValueId id) {
      return id != kNoValue && !values[id].constant.defined();
    };
    for (const ValueId id : equation.inputs) {
      if (!is_argument(id)) continue;
      const bool is_inexact = is_differentiable(values[id].dtype);
      examples.push_back(
          full(values[id].shape, is_inexact, {values[id].dtype, device_, is_inexact}));
      arguments.push_back(known[id]);
    }
    const auto composite = [&](const std::vector<Tensor>& given) {
      Tensors inputs;
      auto next = given.begin();
      for (const ValueId id : equation.inputs)
        inputs.push_back(is_argument(id)  ? *next++
                         : id == kNoValue ? Tensor()
                                          : values[id].constant);
      const Tensors outputs =
          run_composite(*equation.op, borrow_all(inputs), equation.attrs, device_);
      return std::vector<Tensor>(outputs.begin(), outputs.end());
    };
    Equations inner;
    try {
      inner = record(composite, examples, Recording::kDependents);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kOutOfMemory) throw;
      return false;
    }
    std::vector<Dependence> results = run(inner, std::move(arguments));
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (equation.outputs[k] != kNoValue) known[equation.outputs[k]] = std::move(results[k]);
    }
    return true;
  }

  Sets sets_;
  const Device device_;
};

}  // namespace

SparsePattern jacobian_pattern(const Equations& equations, Device device) {
  const Observer::Pause unseen;
  const OwnGradMode recording(true);
  const int64_t columns = checked_numel(equations.values[equations.arguments[0]].shape);
  const int64_t rows = checked_numel(equations.values[equations.results[0]].shape);
  Tracer tracer(columns, device);
  Dependence each_alone(columns);
  std::iota(each_alone.begin(), each_alone.end(), 1);
  const Dependence found = std::move(tracer.run(equations, {each_alone})[0]);

  int64_t count = 0;
  for (const int64_t set : found) count += std::ssize(tracer.sets()[set]);
  constexpr int64_t kMostEntries = int64_t{1} << 30;
  if (count > kMostEntries) {
    fail(ErrorCode::kOverflow, "the pattern has ", count, " of the ", rows, " x ", columns,
         " entries; if an op such as a custom kernel hides the true one, give it as {.pattern}");
  }
  const Array coordinates = index_array({2, count});
  int64_t* next = indices_in(coordinates);
  for (int64_t row = 0; row < std::ssize(found); ++row) {
    for (const int64_t column : tracer.sets()[found[row]]) {
      next[count] = column;
      *next++ = row;
    }
  }
  return Pattern::make({rows, columns}, coordinates);
}

}  // namespace twingrad::detail
