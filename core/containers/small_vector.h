#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <new>
#include <utility>

namespace twingrad::detail {

/// A vector whose first `N` elements need no allocation. Public headers include only the standard
/// library, which is why this is not Abseil's.
template <class T, std::size_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the buffer.
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.begin(), other.end());
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      data_ = inline_data();
      capacity_ = N;
      take(other);
    }
    return *this;
  }

  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  T& operator[](std::size_t i) { return data_[i]; }
  const T& operator[](std::size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  /// The arguments must not refer to elements of this vector.
  template <class... Args>
  T& emplace_back(Args&&... args) {
    reserve(size_ + 1);
    T* const element = new (end()) T(std::forward<Args>(args)...);
    ++size_;
    return *element;
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  void pop_back() { data_[--size_].~T(); }

  template <class Iterator>
  void append(Iterator first, Iterator last) {
    for (; first != last; ++first) emplace_back(*first);
  }
  void insert(std::size_t position, T value) {
    push_back(std::move(value));
    std::rotate(begin() + position, end() - 1, end());
  }
  void erase(std::size_t position) {
    std::move(begin() + position + 1, end(), begin() + position);
    pop_back();
  }
  void resize(std::size_t size) {
    while (size_ > size) pop_back();
    while (size_ < size) emplace_back();
  }
  void clear() {
    std::destroy(begin(), end());
    size_ = 0;
  }
  void reserve(std::size_t capacity) {
    if (capacity > capacity_) grow(std::max<std::size_t>(capacity, 2 * std::size_t{capacity_}));
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  T* inline_data() { return reinterpret_cast<T*>(buffer_); }

  [[gnu::noinline]] void grow(std::size_t capacity) {
    T* const larger = std::allocator<T>().allocate(capacity);
    std::uninitialized_move(begin(), end(), larger);
    release();
    data_ = larger;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  void release() {
    std::destroy(begin(), end());
    if (capacity_ > N) std::allocator<T>().deallocate(data_, capacity_);
  }

  void take(SmallVector& other) {
    size_ = other.size_;
    if (other.capacity_ > N) {
      data_ = std::exchange(other.data_, other.inline_data());
      capacity_ = std::exchange(other.capacity_, N);
      other.size_ = 0;
    } else {
      for (std::size_t i = 0; i < N && i < size_; ++i) new (data_ + i) T(std::move(other[i]));
      other.clear();
    }
  }

  T* data_ = inline_data();
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = N;
  alignas(T) std::byte buffer_[N * sizeof(T)];  // NOLINT(bugprone-sizeof-expression)
};

}  // namespace twingrad::detail
