// A `Tensor` is a handle to an array of numbers and to its place on a tape. Copies of a handle are
// the same tensor. Ops are free functions that return new tensors.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "twingrad/autograd/modes.h"
#include "twingrad/core/containers/ref.h"
#include "twingrad/core/device.h"
#include "twingrad/core/dtype.h"
#include "twingrad/core/scalar.h"
#include "twingrad/core/shape.h"

namespace twingrad {
namespace detail {
struct TensorImpl;
template <>
void destroy<TensorImpl>(RefCounted* object) noexcept;
}  // namespace detail

class HookHandle;
class Operand;
class Subscript;
struct BackwardOptions;

struct AddOptions {
  /// Multiplies the second operand.
  Scalar alpha = 1;
};

class Tensor {
 public:
  /// An undefined tensor, which stands for "none". Using one in an op is an error.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Makes this handle name another tensor. It writes to no element.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  void operator=(const Tensor&) && =
      delete;  // To write to a view, use copy_; while recording, cat or where.

  bool defined() const { return static_cast<bool>(impl_); }
  const Shape& shape() const;
  /// In elements.
  const Shape& strides() const;
  std::int64_t dim() const;
  std::int64_t size(std::int64_t dim) const;
  std::int64_t numel() const;
  DType dtype() const;
  Device device() const;
  bool is_contiguous() const;

  /// This tensor itself if it is there already, or else a copy through which gradients flow back.
  Tensor to(Device device) const;

  /// NumPy's indexing, as in `x[mask]` and `x[{kAll, Slice(0, 1)}]`. See `index`.
  Tensor operator[](const Subscript& subscript) const;
  Tensor operator[](std::initializer_list<Subscript> subscripts) const;

  // The tape.

  bool requires_grad() const;
  /// Whether no recorded op made this tensor. Only leaves accumulate a `grad()`.
  bool is_leaf() const;
  /// Makes a floating or complex leaf a variable to differentiate for, or a constant again.
  Tensor requires_grad_(bool required = true) const;
  /// The same storage, on no tape.
  Tensor detach() const;

  /// Adds this scalar's gradient to the `grad()` of every leaf that it depends on. If it throws, no
  /// `grad()` has changed.
  void backward() const;
  template <std::same_as<Tensor> T>  // So that `{}` means the options.
  void backward(const T& gradient) const {
    backward_from(gradient);
  }
  void backward(const BackwardOptions& options) const;
  /// The sum of the gradients from `backward` so far, detached. Undefined if there are none.
  Tensor grad() const;
  /// Makes `grad()` undefined again.
  void zero_grad() const;
  /// See hooks.h.
  template <class F>
  HookHandle register_hook(F hook) const;

  // Reading. `item` and `to_vector` convert to T, except from complex to real.

  template <class T>
  T item() const {
    T value{};
    read(&value, dtype_of<T>(), true);
    return value;
  }

  /// The elements in row-major order.
  template <class T>
  std::vector<T> to_vector() const {
    const auto count = static_cast<std::size_t>(readable_count());
    if constexpr (std::is_same_v<T, bool>) {
      const auto flags = std::make_unique<bool[]>(count);
      read(flags.get(), kBool, false);
      return std::vector<bool>(flags.get(), flags.get() + count);
    } else {
      std::vector<T> values(count);
      read(values.data(), dtype_of<T>(), false);
      return values;
    }
  }

  /// The storage of a contiguous tensor whose dtype is T's. A read-only tensor needs a const T.
  /// It points into the device's memory. A T that is not const has the library watch for writes.
  template <class T>
  T* data() const {
    return static_cast<T*>(address(dtype_of<T>(), !std::is_const_v<T>, false));
  }
  /// The same for any tensor: the address of its first element, from which `strides()` count.
  template <class T>
  T* strided_data() const {
    return static_cast<T*>(address(dtype_of<T>(), !std::is_const_v<T>, true));
  }

  // Writing. These are never recorded: where gradients are required, they need a `NoGradGuard`. A
  // backward pass that needs the overwritten value throws.

  /// The source may be on another device.
  const Tensor& copy_(const Operand& source) const;
  const Tensor& fill_(const Scalar& value) const;
  const Tensor& zero_() const;
  const Tensor& add_(const Operand& other, const AddOptions& options = {}) const;
  const Tensor& sub_(const Operand& other, const AddOptions& options = {}) const;
  const Tensor& mul_(const Operand& other) const;
  const Tensor& div_(const Operand& other) const;
  /// `h += y` gives h the value of h + y, and writes it to all that shows h's storage: copies of
  /// the handle, views and the host's memory. A write cannot be recorded, so if there is any such
  /// thing, the op is refused where it would be recorded; `h = h + y` then leaves the others alone.
  Tensor& operator+=(const Operand& other) &;
  Tensor& operator-=(const Operand& other) &;
  Tensor& operator*=(const Operand& other) &;
  Tensor& operator/=(const Operand& other) &;
  /// For a view, as in `select(x, 0, i) += y`. A temporary that nothing else shows is refused.
  void operator+=(const Operand& other) &&;
  void operator-=(const Operand& other) &&;
  void operator*=(const Operand& other) &&;
  void operator/=(const Operand& other) &&;

  /// Declares that the host has written to the storage. A backward pass notices that by itself.
  void mark_modified() const;

 private:
  friend struct detail::TensorImpl;

  void backward_from(const Tensor& gradient) const;
  std::int64_t readable_count() const;
  void read(void* to, DType dtype, bool single) const;
  void* address(DType dtype, bool writable, bool any_strides) const;

  detail::Ref<detail::TensorImpl> impl_;
};

/// A parameter that takes a tensor or a C++ number. As in PyTorch, a number never widens a tensor
/// of its own kind: float32 times 0.1 is float32.
class Operand {
 public:
  Operand(const Tensor& tensor) : borrowed_(&tensor) {}
  Operand(const Scalar& number);
  template <class T>
  requires std::is_constructible_v<Scalar, T> Operand(T number) : Operand(Scalar(number)) {}

  const Tensor& tensor() const { return borrowed_ != nullptr ? *borrowed_ : number_; }

 private:
  const Tensor* borrowed_ = nullptr;
  Tensor number_;
};

struct BackwardOptions {
  /// The cotangent. It is needed unless the tensor is one real number.
  Tensor gradient{};
  /// Keeps the saved values, so that the tape can be swept again.
  bool retain_graph = false;
  /// If given, only these leaves accumulate.
  std::vector<Tensor> inputs{};
  /// By default, the scope's path.
  std::optional<Backward> backward{};
};

Tensor detach(const Tensor& x);

/// Prints as `tensor([1, 48, 0, 0], float64)`, with the stream's precision.
std::ostream& operator<<(std::ostream& out, const Tensor& x);
std::string to_string(const Tensor& x);

}  // namespace twingrad
