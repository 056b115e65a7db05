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

#include <concepts>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "twingrad/train/state.h"

namespace twingrad {

class Module;

/// What `Module::list` names its members to. An undefined tensor is left out.
class Members {
 public:
  struct Entry {
    std::string name;
    Tensor* tensor;
    bool is_parameter;
  };

  /// Of `root` and all the modules in it.
  explicit Members(Module& root);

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

  const std::vector<Entry>& tensors() const { return tensors_; }
  const std::vector<Module*>& modules() const { return modules_; }

 private:
  void add(const std::string& name, Tensor& tensor, bool is_parameter);

  std::string prefix_;
  std::vector<Entry> tensors_;
  std::vector<Module*> modules_;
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

  void exchange(StateExchange& state) override;

 private:
  Members members() const { return Members(const_cast<Module&>(*this)); }

  bool training_ = true;
};

/// `state_dict` in a .safetensors file, which PyTorch's `load_state_dict` takes and gives.
void save_weights(const std::filesystem::path& path, const Module& module);
void load_weights(const std::filesystem::path& path, Module& module,
                  const LoadOptions& options = {});

namespace detail {

/// Puts other tensors in a module's members for a scope.
class Substitution {
 public:
  Substitution(Module& module, const NamedTensors& tensors);
  Substitution(Module& module, const std::vector<Tensor>& parameters);
  ~Substitution();
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

 private:
  std::vector<std::pair<Tensor*, Tensor>> swapped_;
};

}  // namespace detail

/// Calls a copy of `module` with other tensors in place of its own: any of them by name, or all its
/// `parameters()` in order. So a module becomes a function for `gradcheck` and the transforms:
///
///   gradcheck([&](const std::vector<Tensor>& p) { return functional_call(net, p, x); },
///             net.parameters());
template <std::derived_from<Module> M, class Tensors = NamedTensors, class... Args>
auto functional_call(M module, const Tensors& tensors, Args&&... args) {
  const detail::Substitution substitution(module, tensors);
  return module(std::forward<Args>(args)...);
}

}  // namespace twingrad
