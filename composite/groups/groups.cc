// Sums, means, products and extremes over groups of rows.
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/groups/group_rows.h"
#include "twingrad/composite/order.h"
#include "twingrad/composite/product.h"
#include "twingrad/composite/shape.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

constexpr DTypeSet kSummed = kInexact | DTypeSet{kInt64};
constexpr DTypeSet kCompared = kFloats | DTypeSet{kInt64};

// With one more row at the end, which the rows in no group, and the groups with no row, point to.
Tensor with_spare_row(const Tensor& x, const Scalar& value) {
  return pad(x, {0, 0, 0, 1}, {.value = value});
}

Tensors group_sum_composite(Inputs in, const Attrs& /*attrs*/) {
  const Groups groups = Groups::of(in);
  return {slice(index_select_adjoint(in[0], 1, groups.keys, groups.count() + 1), 1, 0, -1)};
}

// The sizes are taken in float64, in which they are exact and can be fused with the division.
void group_mean_rule(RuleCall& r) {
  const Groups groups = Groups::of(r);
  const Tensor sizes = Groups{{}, cast(groups.bounds, kFloat64), {}}.sizes();
  r.give(0, groups.spread(r.grad() / cast(maximum(sizes, 1), real_type(r.grad().dtype()))));
}

Tensors group_mean_composite(Inputs in, const Attrs& /*attrs*/) {
  const Groups groups = Groups::of(in);
  const Tensor sizes = maximum(groups.spread(unsqueeze(groups.sizes(), 0)), 1);
  return {groups.sum(in[0] / sizes)};
}

Tensors group_spread_composite(Inputs in, const Attrs& /*attrs*/) {
  return {index_select(with_spare_row(in[0], 0), 1, Groups::of(in).keys)};
}

// The rows in the order of their groups, and the products that run along each group.
class Lined {
 public:
  Lined(const Groups& groups, const Tensor& x)
      : order_(groups.order.defined() ? groups.order : positions(groups.rows(), x)),
        keys_(unsqueeze(index_select(groups.keys, 0, order_), 1)),
        values_(in_group_order(x)) {}

  const Tensor& values() const { return values_; }

  /// Whether each row is the first of its group or, in `reverse`, the last.
  Tensor starts(bool reverse) const {
    const Tensor edge =
        unsqueeze(positions(keys_.size(0), keys_) == (reverse ? keys_.size(0) - 1 : 0), 1);
    return broadcast_to(logical_or(keys_ != roll(keys_, reverse ? -1 : 1, 0), edge),
                        values_.shape());
  }

  /// The product of the rows before each in its group or, in `reverse`, after it.
  Tensor other_rows(bool reverse) const {
    const Tensor first = starts(reverse);
    return restarting_scan(roll(values_, reverse ? -1 : 1, 1), cast(first, values_.dtype()), first,
                           {.dim = 1, .reverse = reverse});
  }

  Tensor in_group_order(const Tensor& x) const { return index_select(in_widest(x), 1, order_); }

  Tensor in_row_order(const Tensor& lined) const {
    return index_select_adjoint(lined, 1, order_, order_.numel());
  }

 private:
  Tensor order_;
  Tensor keys_;
  Tensor values_;
};

// The last of each group's lined rows, or `empty`.
Tensor last_rows(const Groups& groups, const Tensor& lined, const Scalar& empty) {
  const Tensor last =
      where(flatten(groups.sizes()) > 0, select(groups.bounds, 1, 1) - 1, groups.rows());
  return index_select(with_spare_row(lined, empty), 1, last);
}

Tensors group_prod_composite(Inputs in, const Attrs& /*attrs*/) {
  const Groups groups = Groups::of(in);
  const Lined lined(groups, in[0]);
  return {last_rows(groups, lined.other_rows(false) * lined.values(), 1)};
}

void group_prod_rule(RuleCall& r) {
  r.give(0, Groups::of(r).apply(op<"group_prod_grad">(), {r.grad(), r.input(0)})[0]);
}

// Nothing divides, so zeros need no care; and each scan restarts, so inf stays in its group.
Tensors group_prod_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Groups groups = Groups::of(in);
  const Lined lined(groups, in[1]);
  return {chain_mul(groups.spread(in[0]),
                    conj(lined.in_row_order(lined.other_rows(false) * lined.other_rows(true))))};
}

void group_prod_grad_rule(RuleCall& r) {
  const Groups groups = Groups::of(r);
  const Lined lined(groups, r.input(1));
  const RunningProduct product{lined.values(), lined.starts(false), {.dim = 1}};
  const Tensor v = lined.in_group_order(r.grad());
  if (r.wants(0)) r.give(0, last_rows(groups, product.slope(v), 0));
  if (!r.wants(1)) return;
  const Tensor g = where(lined.starts(true), lined.in_group_order(groups.spread(r.input(0))), 0);
  r.give(1, lined.in_row_order(product.slope_grad(v, g)));
}

// Two stable sorts, by value and then by group, put each group's winner first among its rows.
template <bool Largest>
Tensors group_extreme_composite(Inputs in, const Attrs& /*attrs*/) {
  const Groups groups = Groups::of(in);
  const Tensor& x = in[0];
  const Tensor reversed = is_integer(x.dtype()) ? -1 - x : -x;
  const Tensor by_value = argsort(Largest ? x : reversed, 1, {.descending = true});
  const Tensor keys = gather(broadcast_to(unsqueeze(groups.keys, 1), x.shape()), 1, by_value);
  const Tensor ranked = with_spare_row(gather(by_value, 1, argsort(keys, 1)), groups.rows());
  const Tensor sizes = flatten(groups.sizes());
  const Tensor arg = index_select(
      ranked, 1, where(sizes > 0, cumsum(sizes, 0, {.exclusive = true}), groups.rows()));
  return {gather(with_spare_row(x, 0), 1, arg), arg};
}

Specs check_extreme(Inputs in, const Attrs& /*attrs*/) {
  Specs specs = check_on_groups(in, {Per::kRow}, Per::kGroup);
  specs.push_back({specs[0].shape, kInt64});
  return specs;
}

Tensor extreme_grad(const Tensor& g, const Tensor& arg, const Shape& shape) {
  return call(op<"group_extreme_grad">(), {g, arg}, {.shape = shape});
}

template <bool Largest>
Op extreme_row(const char* name) {
  Op row = on_groups<save_output, Per::kGroup, Per::kRow>(
      name, "x, index, size", kCompared, group_extreme_composite<Largest>,
      [](RuleCall& r) { r.give(0, extreme_grad(r.grad(), r.output(1), r.input_shape(0))); },
      kExact);
  row.primitive.check = check_extreme;
  row.primitive.saves = save_output;
  return row;
}

Tensors group_extreme_grad_composite(Inputs in, const Attrs& attrs) {
  return {slice(gather_adjoint(in[0], 1, in[1], attrs.shape[1] + 1), 1, 0, -1)};
}

Tensor grad_of_group_max(const Tensor& g, const Tensor& x, const Tensor& index, int64_t size) {
  const Tensors found = Groups::by_index(index, size).apply(op<"group_max">(), {as_constant(x)});
  require_like("g", g, found[0].shape(), x.dtype());
  return extreme_grad(g, found[1], x.shape());
}

// Each line of the index makes `rows` rows and `groups` groups.
Specs check_grouping(const Tensor& index, int64_t rows, int64_t groups) {
  Shape lines = index.shape();
  lines.back() = rows;
  Specs specs = one_output({checked_numel(lines)}, kInt64);
  lines.back() = groups;
  specs.emplace_back(Shape{checked_numel(lines), 2}, kInt64);
  return specs;
}

template <bool Sorted>
Specs check_group_by(Inputs in, const Attrs& attrs) {
  Specs specs = check_grouping(in[0], in[0].size(-1), attrs.size);
  if (!Sorted) specs.emplace_back(attrs.shape, kInt64);  // The order.
  return specs;
}

Specs check_group_by_pointers(Inputs in, const Attrs& attrs) {
  if (in[0].size(-1) == 0) fail(ErrorCode::kShape, "indptr needs at least one pointer");
  return check_grouping(in[0], attrs.size, in[0].size(-1) - 1);
}

template <Groups (*Make)(const Tensor&, int64_t)>
Op grouping_row(const char* name, const char* signature, decltype(Primitive::check) check) {
  return {.name = name,
          .function = {signature, bind([](const Tensor& index, int64_t size) {
                         const Groups groups = Make(index, size);
                         return Argument::List{groups.keys, groups.bounds, groups.order};
                       })},
          .traits = kRefusing,
          .dtypes = kIntegers,
          .primitive = {.check = check, .batch = batch_grouping}};
}

}  // namespace

Specs check_on_groups(Inputs in, std::initializer_list<Per> values, Per result) {
  const Groups groups = Groups::of(in);
  if (in[0].dim() != 3)
    fail(ErrorCode::kShape, "expected [batch, rows, columns], got ", in[0].shape());
  const auto shape_for = [&](Per per) {
    return Shape{in[0].size(0), per == Per::kRow ? groups.rows() : groups.count(), in[0].size(2)};
  };
  std::size_t i = 0;
  for (const Per per : values) require_like("each value", in[i++], shape_for(per), in[0].dtype());
  return one_output(shape_for(result), in[0].dtype());
}

Argument invoke_on_groups(const Arguments& a) {
  Tensors values;
  while (values.size() + 2 < a.size()) values.push_back(a.get<Tensor>(values.size()));
  const Groups groups = Groups::by_index(a.get<Tensor>(a.size() - 2), a.get<int64_t>(a.size() - 1));
  const Tensors outputs = groups.apply(a.op(), borrow_all(values));
  return outputs.size() == 1 ? Argument(outputs[0]) : Argument(outputs);
}

Ops group_ops() {
  using enum Per;
  return {
      grouping_row<Groups::by_index>("group_by", "index, size", check_group_by<false>),
      grouping_row<Groups::by_sorted_index>("group_by_sorted", "index, size", check_group_by<true>),
      grouping_row<Groups::by_pointers>("group_by_pointers", "indptr, rows",
                                        check_group_by_pointers),
      linear_on_groups(on_groups<save_nothing, kGroup, kRow>(
          "group_sum", "x, index, size", kSummed, group_sum_composite,
          [](RuleCall& r) { r.give(0, Groups::of(r).spread(r.grad())); }, 0,
          {.kind = Fusing::kScatter, .dim = 1})),
      linear_on_groups(on_groups<save_nothing, kGroup, kRow>(
          "group_mean", "x, index, size", kInexact, group_mean_composite, group_mean_rule)),
      linear_on_groups(on_groups<save_nothing, kRow, kGroup>(
          "group_spread", "y, index, size", kSummed, group_spread_composite,
          [](RuleCall& r) { r.give(0, Groups::of(r).sum(r.grad())); }, kExact,
          {.kind = Fusing::kGather, .dim = 1})),
      on_groups<save_inputs, kGroup, kRow>("group_prod", "x, index, size", kSummed,
                                           group_prod_composite, group_prod_rule),
      on_groups<save_inputs, kRow, kGroup, kRow>("group_prod_grad", "g, x, index, size", kInexact,
                                                 group_prod_grad_composite, group_prod_grad_rule,
                                                 kBackward),
      extreme_row<true>("group_max"),
      extreme_row<false>("group_min"),
      {.name = "group_extreme_grad",
       .function = {"g, x, index, size", bind<grad_of_group_max>()},
       .traits = kBackward | kExact,
       .dtypes = kFloats,
       .primitive = {.check = check_reshaping, .composite = group_extreme_grad_composite}},
  };
}

}  // namespace twingrad::detail
