// No op has a Taylor rule of its own. With x⁽ᵏ⁾ for the k-th derivative, a node is one of these:
//
//   affine        y⁽ᵏ⁾ is the forward rule applied to x⁽ᵏ⁾.
//   bilinear      Leibniz's rule.
//   elementwise   y' = s x', where the slope s is made of ops, so Leibniz's rule again.
//   other         y' is made of ops, and y⁽ᵏ⁾ is their derivative of order k - 1.
//
// The ops of the last two kinds go on the tape, and are expanded in the same way, on demand. Equal
// ones share their derivatives, so the work grows as a power of the order. For tanh, whose slope is
// (1 - y)(1 + y), this arrives at the textbook's recurrence.
#include "twingrad/autograd/tape/series.h"

#include <algorithm>
#include <array>
#include <deque>

#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/chain.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail {
namespace {

double binomial(int n, int k) {
  double ways = 1;
  for (int j = 1; j <= k; ++j) ways = ways * (n - k + j) / j;
  return ways;
}

void add_multiple(Tensor& sum, double factor, const Tensor& term) {
  sum = sum.defined() ? add(sum, term, {factor}) : factor == 1 ? term : term * factor;
}

class Expansion {
 public:
  Expansion(const HeldNode& held, const std::vector<Series>& inputs)
      : is_wide_(is_diagonal(held.node) && held.node.outputs.size() == 1) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].empty()) continue;
      Entry& given = entries_.emplace_back();
      for (const Tensor& d : inputs[i])
        given.orders.push_back({is_wide_ && d.defined() ? widened(d) : d});
      set_place(held.node.inputs[i].edge, {&given, 0});
    }
    root_ = &add_entry(held.node, held.holder);
  }

  Tensor derivative(std::uint32_t output, int k) {
    return like_output(root_->node->outputs[output], at({root_, output}, k));
  }

 private:
  // A node, or an input, with the derivatives of its outputs that are known so far.
  struct Entry {
    Node* node = nullptr;
    Node* holder = nullptr;
    std::deque<Tensors> orders{};
    /// Of an elementwise node, for each input.
    Tensors slopes{};
    /// Of a node that a rule has made, to compare with later ones.
    Tensors operands{};
  };

  // A value on the tape is the derivative of order `shift` of an entry's output.
  struct Place {
    Entry* entry;
    std::uint32_t output;
    int shift = 0;

    friend bool operator==(const Place&, const Place&) = default;
  };

  // Makes entries of the nodes that a rule records.
  class Watcher final : public Observer {
   public:
    explicit Watcher(Expansion& owner) : owner_(owner) {}

   private:
    void observe(const Call& call) override {
      if (!call.inlined) owner_.add_recorded(call);
    }

    Expansion& owner_;
  };

  const Place* place_of(const Edge& edge) const {
    const auto found = places_.find({edge.node.get(), edge.output});
    return found != places_.end() ? &found->second : nullptr;
  }

  void set_place(const Edge& edge, const Place& place) {
    if (places_.try_emplace({edge.node.get(), edge.output}, place).second)
      alive_.push_back(edge.node);
  }

  void set_places(Node& node, Entry& entry) {
    for (std::uint32_t k = 0; k < node.outputs.size(); ++k)
      set_place({Ref<Node>::share(&node), k}, {&entry, k});
  }

  Entry& add_entry(Node& node, Node& holder) {
    Entry& entry = entries_.emplace_back(Entry{&node, &holder});
    set_places(node, entry);
    return entry;
  }

  bool is_same(const Tensor& a, const Tensor& b) const {
    if (!a.defined() || !b.defined()) return a.defined() == b.defined();
    if (array_of(a).is_weak() && array_of(b).is_weak())
      return number_in(array_of(a)).complex() == number_in(array_of(b)).complex();
    const Place* const first = place_of(edge_of(a));
    const Place* const second = place_of(edge_of(b));
    if (first != nullptr && second != nullptr) return *first == *second;
    return array_of(a).id() == array_of(b).id() && edge_of(a).node.get() == edge_of(b).node.get();
  }

  void add_recorded(const Call& call) {
    const auto* const y = std::find_if(call.outputs.begin(), call.outputs.end(), on_tape);
    const auto varies = [&](const Tensor& x) {
      return x.defined() && place_of(edge_of(x)) != nullptr;
    };
    if (y == call.outputs.end() || std::none_of(call.inputs.begin(), call.inputs.end(), varies))
      return;
    Node& node = *edge_of(*y).node;
    const auto equal = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& old) {
      return !old.operands.empty() && old.node->op == node.op && old.node->attrs() == call.attrs &&
             std::equal(old.operands.begin(), old.operands.end(), call.inputs.begin(),
                        call.inputs.end(),
                        [&](const Tensor& a, const Tensor& b) { return is_same(a, b); });
    });
    if (equal != entries_.end()) return set_places(node, *equal);
    add_entry(node, node).operands.append(call.inputs.begin(), call.inputs.end());
  }

  Tensor& at(const Place& place, int k) {
    Entry& entry = *place.entry;
    while (std::ssize(entry.orders) < k + place.shift)
      entry.orders.push_back(next_order(entry, static_cast<int>(entry.orders.size()) + 1));
    return entry.orders[k + place.shift - 1][place.output];
  }

  Tensor at(const Edge& edge, int k) {
    const Place* const place = place_of(edge);
    return place != nullptr ? at(*place, k) : Tensor();
  }

  // For k = 0, the tensor itself.
  Tensor at(const Tensor& x, int k) { return k == 0 || !x.defined() ? x : at(edge_of(x), k); }

  Tensors by_forward_rule(const Entry& entry, int k) {
    Tensors tangents;
    for (const Node::Input& x : entry.node->inputs) tangents.push_back(at(x.edge, k));
    return tangents_through({*entry.node, *entry.holder}, tangents, is_wide_);
  }

  Tensors next_order(Entry& entry, int k) {
    const Node& node = *entry.node;
    InputMask varying = 0;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      varying |= place_of(node.inputs[i].edge) != nullptr ? input_bit(i) : 0;
    if (is_affine_in(*node.op, varying)) return by_forward_rule(entry, k);
    if (node.op->has(kBilinear)) return {of_product(entry, k)};
    if (is_diagonal(node) && node.outputs.size() == 1) return {from_slopes(entry, k)};
    if (k == 1) return watched_first_order(entry);
    Tensors higher;
    for (const Tensor& first : entry.orders[0]) higher.push_back(at(first, k - 1));
    return higher;
  }

  Tensor of_product(const Entry& entry, int k) {
    const Node& node = *entry.node;
    Tensor sum = by_forward_rule(entry, k)[0];
    for (int j = 1; j < k; ++j) {
      Tensors factors{at(node.inputs[0].edge, j), at(node.inputs[1].edge, k - j)};
      if (!factors[0].defined() || !factors[1].defined()) continue;
      factors.resize(node.inputs.size());
      add_multiple(sum, binomial(k, j),
                   node.op->has(kElementwise) ? chain_both(factors[0], factors[1])
                                              : call(*node.op, borrow_all(factors), node.attrs()));
    }
    return like_output(node.outputs[0], sum, is_wide_);
  }

  Tensor from_slopes(Entry& entry, int k) {
    const Node& node = *entry.node;
    if (entry.slopes.empty()) find_slopes(entry);
    Tensor sum;
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      for (int j = 0; j < k && entry.slopes[i].defined(); ++j) {
        const Tensor dx = at(node.inputs[i].edge, k - j);
        const Tensor ds = dx.defined() ? at(entry.slopes[i], j) : dx;
        if (ds.defined()) add_multiple(sum, binomial(k - 1, j), chain_both(dx, ds));
      }
    }
    return like_output(node.outputs[0], sum, is_wide_);
  }

  void find_slopes(Entry& entry) {
    const Node& node = *entry.node;
    Tensor& one = ones_[static_cast<int>(node.outputs[0].dtype)];
    if (!one.defined()) one = ones({}, {node.outputs[0].dtype, node.device});
    const BackwardGuard primitives(Backward::kComposite);
    const Watcher watcher(*this);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      entry.slopes.push_back(place_of(node.inputs[i].edge) != nullptr
                                 ? times_slope({*entry.node, *entry.holder}, i, 0, one)
                                 : Tensor());
    }
  }

  // The tangents vary along the line too, so each needs a place on the tape.
  Tensors watched_first_order(const Entry& entry) {
    for (const Node::Input& x : entry.node->inputs) {
      const Place* const place = place_of(x.edge);
      if (place == nullptr) continue;
      Tensor& tangent = at(*place, 1);
      if (!tangent.defined()) continue;
      if (!on_tape(tangent)) tangent = as_constant(tangent).requires_grad_();
      set_place(edge_of(tangent), {place->entry, place->output, place->shift + 1});
    }
    const Watcher watcher(*this);
    return by_forward_rule(entry, 1);
  }

  // Like its kernel, an elementwise op of a half type works in float32, and rounds once.
  const bool is_wide_;
  std::deque<Entry> entries_;
  Entry* root_;
  HashMap<std::pair<const Node*, std::uint32_t>, Place> places_;
  std::vector<Ref<Node>> alive_;  // So that no address in `places_` is used again.
  std::array<Tensor, kDTypeCount> ones_;
};

// y'' = s x'' + s' x'², where s' is the derivative of the slope for x. When many directions meet
// one x, as in a Laplacian, they then share s', and their squares can be summed first.
Series second_order(const HeldNode& held, const std::vector<Series>& inputs, std::size_t i) {
  const Node& node = held.node;
  const Series& x = inputs[i];
  std::vector<Series> unit(inputs.size());
  unit[i] = {ones({}, {node.outputs[0].dtype, node.device}), Tensor()};
  Expansion pointwise(held, unit);
  const auto times = [](const Tensor& a, const Tensor& b) {
    return a.defined() && b.defined() ? chain_both(a, b) : Tensor();
  };
  const Tensor slope = pointwise.derivative(0, 1);
  Series y{times(x[0], slope), times(x[1], slope)};
  const Tensor curvature = x[0].defined() ? pointwise.derivative(0, 2) : Tensor();
  if (curvature.defined())
    add_multiple(y[1], 1, chain_both(call(op<"square">(), {x[0]}), curvature));
  return y;
}

}  // namespace

std::vector<Series> series_through(const HeldNode& held, const std::vector<Series>& inputs,
                                   int order) {
  const Node& node = held.node;
  const auto varies = [](const Series& x) { return !x.empty(); };
  const std::size_t first = std::find_if(inputs.begin(), inputs.end(), varies) - inputs.begin();
  if (order == 2 && is_diagonal(node) && node.outputs.size() == 1 &&
      std::count_if(inputs.begin(), inputs.end(), varies) == 1 &&
      !is_affine_in(*node.op, input_bit(first)))
    return {second_order(held, inputs, first)};

  Expansion expansion(held, inputs);
  std::vector<Series> outputs(node.outputs.size());
  for (std::uint32_t output = 0; output < outputs.size(); ++output) {
    for (int k = 1; k <= order; ++k) outputs[output].push_back(expansion.derivative(output, k));
  }
  return outputs;
}

}  // namespace twingrad::detail
