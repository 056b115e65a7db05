// The passes trust what an op's record says, so each fact is held against the op's kernel.
#include <memory>

#include "tests/support/support.h"
#include "twingrad/autograd/op/arguments.h"
#include "twingrad/autograd/op/dispatch.h"

namespace twingrad {
namespace {

using detail::Attrs;

// Runs `check` on each op that `has_fact`, of which there must be one.
template <class HasFact, class Check>
void for_each_op(const HasFact& has_fact, const Check& check) {
  int count = 0;
  for (const detail::Op& op : detail::op_table()) {
    if (!has_fact(op)) continue;
    SCOPED_TRACE(op.name);
    check(op);
    ++count;
  }
  EXPECT_GT(count, 0);
}

Tensor awkward_numbers() { return tensor({-2.5, -0.0, 0.0, 1e-310, 3.0, 1e300}, {kFloat64}); }
Tensor other_numbers() { return tensor({0.5, 0.0, -0.0, 7.0, -3.0, 1e300}, {kFloat64}); }

// 1 / x tells the two zeros apart.
void expect_same_bits(const Tensor& a, const Tensor& b) {
  EXPECT_EQ(a.to_vector<double>(), b.to_vector<double>());
  EXPECT_EQ(reciprocal(a).to_vector<double>(), reciprocal(b).to_vector<double>());
}

TEST(OpRecord, TheInputsOfACommutativeOpMayChangePlaces) {
  const Tensor a = awkward_numbers();
  const Tensor b = other_numbers();
  for_each_op([](const detail::Op& op) { return op.has(detail::kCommutative); },
              [&](const detail::Op& op) {
                expect_same_bits(call(op, {a, b}), call(op, {b, a}));
              });
}

TEST(OpRecord, ANeutralOperandChangesNoBit) {
  const Tensor a = awkward_numbers();
  for_each_op([](const detail::Op& op) { return op.primitive.neutral.has_value(); },
              [&](const detail::Op& op) {
                expect_same_bits(call(op, {a, full_like(a, *op.primitive.neutral)}), a);
              });
}

TEST(OpRecord, TheOppositeOpAbsorbsANegation) {
  const Tensor a = awkward_numbers();
  const Tensor b = other_numbers();
  for_each_op([](const detail::Op& op) { return op.primitive.opposite != nullptr; },
              [&](const detail::Op& op) {
                expect_same_bits(call(op.primitive.opposite(), {a, b}), call(op, {a, -b}));
              });
}

TEST(OpRecord, AnOpThatKeepsZeroIsItsDenseSelfOnASparseTensor) {
  const Tensor x = tensor({0.0, 0.25, 0.0, 0.5}, {kFloat64});
  for_each_op([](const detail::Op& op) { return op.has(detail::kKeepsZero); },
              [&](const detail::Op& op) {
                const detail::Argument sparse = detail::invoke(op, {to_sparse_coo(x)});
                EXPECT_EQ(to_dense(sparse.as_value()).to_vector<double>(),
                          detail::invoke(op, {x}).as_value().dense().to_vector<double>());
              });
}

TEST(Attrs, DifferInAnyField) {
  const auto number = std::make_shared<int>(1);
  const std::vector<Attrs> all = {{},
                                  {.dim = 1},
                                  {.size = 1},
                                  {.dims = {1}},
                                  {.shape = {1}},
                                  {.windows = {{.length = 1}}},
                                  {.windows = {{.length = 2}}},
                                  {.dtype = kFloat64},
                                  {.exclusive = true},
                                  {.reverse = true},
                                  {.wanted = 1},
                                  {.payload = number},
                                  {.payload = std::make_shared<int>(1)}};
  for (const Attrs& a : all) {
    EXPECT_EQ(hash_of(a), hash_of(Attrs(a)));
    for (const Attrs& b : all) EXPECT_EQ(a == b, &a == &b);
  }
}

TEST(Attrs, APayloadIsReadOnlyAsItsOwnType) {
  const Attrs attrs{.payload = std::make_shared<int>(7)};
  EXPECT_EQ(attrs.payload.as<int>(), 7);
  EXPECT_THROW(attrs.payload.as<double>(), Error);
  EXPECT_THROW(Attrs().payload.as<int>(), Error);
}

TEST(Backward, EachPathHasAName) {
  EXPECT_EQ(to_string(Backward::kComposite), "composite");
  EXPECT_EQ(backward_named("kernel"), Backward::kKernel);
  EXPECT_EQ(backward_named("both"), Backward::kBoth);
  EXPECT_EQ(backward_named("Both"), std::nullopt);
}

}  // namespace
}  // namespace twingrad
