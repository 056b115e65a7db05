// A module is a plain class that lists its members, and by convention has an `operator()`:
//
//   struct Gated : tg::Module {
//     tg::Linear inner{16, 16};
//     tg::Tensor gate = tg::zeros({16}).requires_grad_();
//
//     tg::Tensor operator()(const tg::Tensor& x) const { return x + gate * inner(x); }
//     void list(tg::Members& members) override {
//       members("inner", inner);
//       members("gate", gate);
//     }
//   };
//
// Names are joined with dots, as in PyTorch: "inner.weight". A copy of a module shares its tensors.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "twingrad/train/state.h"

namespace twingrad {

namespace detail {
struct MemberList;
class Progress;
}  // namespace detail

class Module;

/// What `Module::list` names its members to. An undefined tensor is left out.
class Members {
 public:
  explicit Members(detail::MemberList& list) : list_(list) {}

  void operator()(const std::string& name, Tensor& parameter);
  void operator()(const std::string& name, Module& module);
  /// As "name.0", "name.1" and so on.
  template <class Member>
  void operator()(const std::string& name, std::vector<Member>& members) {
    for (std::size_t i = 0; i < members.size(); ++i)
      (*this)(name + "." + std::to_string(i), members[i]);
  }
  /// A tensor that is saved and converted with the parameters, but not trained.
  void buffer(const std::string& name, Tensor& tensor);

 private:
  detail::MemberList& list_;
};

class Module : public Stateful {
 public:
  virtual void list(Members& members) = 0;

  /// In the order of `list`, frozen ones too. A tensor that is listed twice appears once.
  std::vector<std::pair<std::string, Tensor>> named_parameters() const;
  std::vector<Tensor> parameters() const;

  /// A new module is in training mode. These reach the modules inside it too.
  bool is_training() const { return training_; }
  void train(bool training = true);
  void eval() { train(false); }

  /// Frozen parameters get no gradient, and optimizers pass over them.
  void freeze(bool frozen = true) const;
  void zero_grad() const;
  /// Converts the floating parameters and buffers, and their gradients. Every handle to them sees
  /// the change, an optimizer's too. A complex tensor gets the matching precision.
  void to(DType dtype) const;
  /// Moves all its tensors in the same way. An optimizer's state follows at its next step.
  void to(Device device) const;

  /// Its tensors, and the state of the modules in it. To save more, override this and call it.
  void exchange(StateExchange& state) override;

 private:
  friend class detail::Progress;

  bool training_ = true;
};

/// `state_dict` in a .safetensors file, which PyTorch's `load_state_dict` takes and gives.
void save_weights(const std::string& path, const Module& module);
LoadReport load_weights(const std::string& path, Module& module, const LoadOptions& options = {});

}  // namespace twingrad
