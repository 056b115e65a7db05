// SGD, Adam and AdamW, with PyTorch's formulas and defaults. A step makes one pass over each
// parameter and its buffers. It passes over a parameter that is frozen or has no `grad()`.
//
//   loss.backward();
//   adam.step();
//   adam.zero_grad();
//
// A parameter of a half type has float32 buffers, and a float32 copy in which small steps add up. A
// complex number counts as two real ones.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <vector>

#include "twingrad/train/optim/optimizer.h"

namespace twingrad {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
  bool maximize = false;
};

/// The decay shrinks the parameters directly (Loshchilov and Hutter 2019).
struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
  bool maximize = false;
};

/// The same options for a further group. One that is left out is as the optimizer was made with.
template <class Options>
struct GroupOptions {
  struct Betas {
    Betas() = default;
    Betas(double first, double second) : given(std::array{first, second}) {}
    Betas(std::array<double, 2> both) : given(both) {}
    std::optional<std::array<double, 2>> given;
  };

  std::optional<double> lr{};
  Betas betas{};
  std::optional<double> eps{};
  std::optional<double> weight_decay{};
  std::optional<bool> amsgrad{};
  std::optional<bool> maximize{};
};

template <>
struct GroupOptions<SGDOptions> {
  std::optional<double> lr{};
  std::optional<double> momentum{};
  std::optional<double> dampening{};
  std::optional<double> weight_decay{};
  std::optional<bool> nesterov{};
  std::optional<bool> maximize{};
};

/// `Options` is `SGDOptions`, `AdamOptions` or `AdamWOptions`, and chooses the formula.
template <class Options>
class FirstOrder final : public Optimizer {
 public:
  explicit FirstOrder(const TensorList& parameters, const Options& options = {});
  explicit FirstOrder(std::initializer_list<Tensor> parameters)
      : FirstOrder(TensorList(parameters)) {}

  void add_group(const TensorList& parameters, const GroupOptions<Options>& options = {});
  /// With every option given, as by `options()`.
  void add_group(const TensorList& parameters, const std::same_as<Options> auto& options) {
    add_whole_group(parameters, options);
  }
  /// They may be changed between steps.
  Options& options(std::size_t group = 0) { return options_[checked_group(group)]; }

  void step() override;
  void exchange(StateExchange& state) override;

 private:
  struct Slot {
    std::int64_t steps = 0;
    std::vector<Tensor> buffers;
    /// For a half type, the float32 values that the parameter was rounded from.
    Tensor master;
  };

  void add_whole_group(const TensorList& parameters, const Options& options);
  double& lr_of(std::size_t group) override { return options_[group].lr; }

  Options defaults_;
  std::vector<Options> options_;
  std::vector<Slot> slots_;  // One for each parameter.
};

extern template class FirstOrder<SGDOptions>;
extern template class FirstOrder<AdamOptions>;
extern template class FirstOrder<AdamWOptions>;

using SGD = FirstOrder<SGDOptions>;
using Adam = FirstOrder<AdamOptions>;
using AdamW = FirstOrder<AdamWOptions>;

}  // namespace twingrad
