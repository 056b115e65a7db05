// The kernels that have been put off, written down as lists of integers. That costs little for each
// op, and the lists are at once the key under which a program is found. decode.h reads them back.
#pragma once

#include <bit>
#include <vector>

#include "twingrad/autograd/op/op.h"
#include "twingrad/core/containers/integer_map.h"

namespace twingrad::detail::compiler {

using Words = std::vector<std::int64_t>;

/// What the kernels are. Arrays are numbered as they appear, and each number is a buffer of a
/// trace.
struct Record {
  /// The ops, which buffer each operand shows, the dtypes and devices, and which sizes and strides
  /// are 0 or 1.
  Words structure;
  /// The buffers that something still holds, which are the results.
  Words kept;
  /// Shapes, strides, offsets, and the sizes among the attributes.
  Words sizes;
  std::size_t buffers = 0;
};

// In the structure, an input is `kAbsent`, or `kFirstNumber` minus the dtype of a C++ number, or a
// buffer times `kInputFlags` plus flags. A new buffer's type and geometry follow, as for an output.
inline constexpr std::int64_t kAbsent = -1;
inline constexpr std::int64_t kFirstNumber = -2;
inline constexpr std::int64_t kIsNew = 1;
inline constexpr std::int64_t kHasOwnGeometry = 2;
inline constexpr std::int64_t kInputFlags = 4;

/// The numbers that the passes can make use of, as bits: 0 of either type, -0.0, 1.0 and 1.
inline constexpr std::array<std::int64_t, 4> kLiterals{0, std::bit_cast<std::int64_t>(-0.0),
                                                       std::bit_cast<std::int64_t>(1.0), 1};

/// What the kernels work on.
struct Given {
  /// One for each buffer. Only those of the inputs have values, and the others may be absent.
  std::vector<Array> arrays;
  /// The bits of the C++ numbers, after `kLiterals`.
  Words numbers{kLiterals.begin(), kLiterals.end()};
  std::vector<Payload> payloads;
};

class Log {
 public:
  Log() = default;
  ~Log() { clear(); }
  Log(const Log&) = delete;
  Log& operator=(const Log&) = delete;

  /// No input is pending in another log. An output is a new pending array, or one that this log
  /// makes, which so gets a new value. If this throws, nothing has changed.
  void add(const Op& op, Arrays inputs, Arrays outputs, const Attrs& attrs);

  bool makes(const Array& x) const {
    const auto slot = static_cast<std::size_t>(x.slot());
    return slot < given_.arrays.size() && given_.arrays[slot].id() == x.storage_id() &&
           x.is_pending();
  }
  bool reads(const Array& x) const;
  std::int64_t statements() const { return statements_; }
  /// Whether it had better run now: it is very long, or keeps much memory from being freed.
  bool is_full();

  /// It keeps the arrays that are held at this time, or only the storage of `only`.
  const Record& record(const Array& only = {});
  const Given& given() const { return given_; }
  /// Gives the arrays that `record` found kept their values, in that order.
  void fill(std::vector<Array>& results) noexcept;
  void clear() noexcept;

 private:
  struct Length {
    std::size_t structure = 0;
    std::size_t sizes = 0;
    std::size_t arrays = 0;
    std::size_t numbers = kLiterals.size();
    std::size_t payloads = 0;
  };
  void cut_to(const Length& length) noexcept;

  void put(std::int64_t word) { record_.structure.push_back(word); }
  void put_sizes(const Shape& sizes);
  void put_device(Device device, std::int64_t beside);
  void put_geometry(const Array& x);
  void put_attrs(const Attrs& attrs);
  void put_number(const Array& x);
  /// Negative if it is new.
  std::int32_t known_input(const Array& x) const;
  void put_new_input(const Array& x);
  void put_input(const Array& x);

  Record record_;
  Given given_;
  std::int64_t statements_ = 0;
  std::vector<std::int32_t> inputs_;  // Buffers, in rising order.
  /// An input is known by the address of its first element, so views that start there are one.
  IntegerMap<std::int32_t> by_address_;
  std::int64_t new_input_bytes_ = 0;
};

}  // namespace twingrad::detail::compiler
