// SGD, Adam and AdamW, with PyTorch's formulas and defaults. A step makes one pass over each
// parameter and its buffers. It passes over a parameter that is frozen or has no `grad()`.
//
//   loss.backward();
//   adam.step();
//   adam.zero_grad();
//
// The buffers of a half type are float32. A complex number counts as two real ones.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "twingrad/train/optimizer.h"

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

/// `Options` is one of the three above, and chooses the formula.
template <class Options>
class FirstOrder final : public Optimizer {
 public:
  explicit FirstOrder(const TensorList& parameters, const Options& options = {});
  explicit FirstOrder(std::initializer_list<Tensor> parameters)
      : FirstOrder(TensorList(parameters)) {}

  void add_group(const TensorList& parameters, const Options& options);
  /// They may be changed between steps.
  Options& options(std::size_t group = 0) { return options_[checked_group(group)]; }

  void step() override;
  void exchange(StateExchange& state) override;

 private:
  struct Slot {
    std::int64_t steps = 0;
    std::vector<Tensor> buffers;
  };

  double& lr_of(std::size_t group) override { return options_[group].lr; }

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
