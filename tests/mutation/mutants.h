// The cases of the mutation test: each op of the table, as a function of one large input, with its
// right gradient and with that gradient spoiled in the ways that kernels go wrong.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "twingrad/autograd/op/op.h"

namespace twingrad::mutation {

enum class Spoiler {
  kNone,
  kSign,
  kScale,    ///< 5% too large.
  kTerm,     ///< The last row of the cotangent is left out.
  kRow,      ///< The last row is 0.
  kElement,  ///< One element, chosen by the seed, is 0.
  kTail,     ///< The last quarter of the columns, up to four, are 0.
};
inline constexpr std::array kSpoilerNames = {"right", "sign",    "scale", "term",
                                             "row",   "element", "tail"};
inline constexpr double kWrongScale = 1.05;

inline constexpr std::array<std::int64_t, 3> kSizes = {100, 10'000, 1'000'000};

/// An op, a dtype and a size, with the spoilers that were chosen for them.
struct Setting {
  const detail::Op* op;
  DType dtype;
  std::int64_t size;
  std::vector<Spoiler> spoilers;
};

/// `shares` gives, for each size, the chance that a case is chosen.
std::vector<Setting> choose_settings(const std::array<double, 3>& shares, std::uint64_t seed);

class Subject {
 public:
  /// Empty for an op that has no gradient.
  static std::optional<Subject> of(const Setting& setting, std::uint64_t seed);

  /// The op's floating results, end to end if there are several, in the dtype of x or wider.
  Tensor value(const Tensor& x) const { return f_(x); }
  Tensor gradient(const Tensor& x, const Tensor& cotangent, Spoiler spoiler) const;
  /// Whether the spoiler changes the gradient at `input` and `cotangent`.
  bool is_changed_by(Spoiler spoiler) const;

  Tensor input;
  Tensor cotangent;

 private:
  std::function<Tensor(const Tensor&)> f_;
  std::uint64_t seed_ = 0;
};

}  // namespace twingrad::mutation
