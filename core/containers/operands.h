// Lists that borrow their elements, in which ops and kernels take their inputs.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <iterator>

#include "twingrad/core/containers/small_vector.h"

namespace twingrad::detail {

/// A reference that can sit in a list. Unlike `std::reference_wrapper`, it binds to temporaries.
template <class T>
class Borrowed {
 public:
  Borrowed(const T& value) : value_(&value) {}
  operator const T&() const { return *value_; }

 private:
  const T* value_;
};

template <class T>
using BorrowedList = SmallVector<Borrowed<T>, 6>;

template <class Range>
auto borrow_all(const Range& values) {
  BorrowedList<typename Range::value_type> list;
  list.append(values.begin(), values.end());
  return list;
}

/// A parameter type for `{a, b, c}` that copies no handle, and so touches no reference count.
template <class T>
class Operands {
 public:
  Operands(std::initializer_list<Borrowed<T>> list) : first_(std::data(list)), size_(list.size()) {}
  Operands(const Borrowed<T>* first, std::size_t size) : first_(first), size_(size) {}
  Operands(const BorrowedList<T>& list) : first_(list.data()), size_(list.size()) {}

  std::size_t size() const { return size_; }
  const T& operator[](std::size_t i) const { return first_[i]; }
  const Borrowed<T>* begin() const { return first_; }
  const Borrowed<T>* end() const { return first_ + size_; }

 private:
  const Borrowed<T>* first_;
  std::size_t size_;
};

}  // namespace twingrad::detail
