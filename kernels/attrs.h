// The arguments of an op that are not tensors.
#pragma once

#include <cstdint>
#include <memory>
#include <typeinfo>
#include <utility>

#include "twingrad/core/views.h"

namespace twingrad::detail {

/// A shared, constant object that knows its type, such as a random state or a sparse pattern. Two
/// payloads are equal if they hold the same object.
class Payload {
 public:
  Payload() = default;
  template <class T>
  Payload(std::shared_ptr<T> object) : object_(std::move(object)), type_(&typeid(T)) {}

  const void* address() const { return object_.get(); }

  template <class T>
  bool holds() const {
    return object_ != nullptr && *type_ == typeid(T);
  }

  /// Throws unless this holds a T.
  template <class T>
  const T& as() const {
    if (!holds<T>()) refuse(typeid(T));
    return *static_cast<const T*>(object_.get());
  }

  friend bool operator==(const Payload& a, const Payload& b) { return a.object_ == b.object_; }

 private:
  [[noreturn]] static void refuse(const std::type_info& wanted);

  std::shared_ptr<const void> object_;
  const std::type_info* type_ = nullptr;
};

/// Each op reads the few fields that it needs. Equality and the hash cover them all.
struct Attrs {
  bool wants(std::size_t output) const { return output >= 32 || (wanted >> output & 1U) != 0; }
  friend bool operator==(const Attrs&, const Attrs&) = default;

  std::int64_t dim = 0;
  std::int64_t size = 0;
  Dims dims{};
  Shape shape{};
  SmallVector<Window, 1> windows{};
  DType dtype = kFloat32;
  Device device{};
  bool exclusive = false;
  bool reverse = false;
  /// Bit i asks for output i. An output that is not wanted is not allocated or computed.
  std::uint32_t wanted = ~std::uint32_t{0};
  Payload payload{};
};

inline const Attrs kNoAttrs{};

std::size_t hash_of(const Attrs& attrs);

}  // namespace twingrad::detail
