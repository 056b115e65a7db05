#include "twingrad/core/io/elements.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

static_assert(std::endian::native == std::endian::little, "arrays are written as they lie");

std::uint16_t half_of_e5m2(std::uint8_t byte) { return static_cast<std::uint16_t>(byte << 8); }

// It has no infinity, and one NaN of each sign. Its bias is 7, which is 8 less than float16's.
std::uint16_t half_of_e4m3(std::uint8_t byte) {
  const int sign = (byte & 0x80) << 8;
  const unsigned size = byte & 0x7FU;
  if (size == 0 || size == 0x7F) return static_cast<std::uint16_t>(sign | (size == 0 ? 0 : 0x7E00));
  // A subnormal one is a normal float16, so its leading 1 moves up into the exponent.
  const int shift = std::max(4 - static_cast<int>(std::bit_width(size)), 0);
  return static_cast<std::uint16_t>(sign | ((size << shift << 7) + ((8 - shift) << 10)));
}

// The first nine are in the order of `DType`.
constexpr StoredType kStoredTypes[] = {{"b1", "BOOL", 1, kBool},
                                       {"i4", "I32", 4, kInt32},
                                       {"i8", "I64", 8, kInt64},
                                       {"f2", "F16", 2, kFloat16},
                                       {"", "BF16", 2, kBFloat16},
                                       {"f4", "F32", 4, kFloat32},
                                       {"f8", "F64", 8, kFloat64},
                                       {"c8", "C64", 8, kComplex64},
                                       {"c16", "", 16, kComplex128},
                                       {"i1", "I8", 1, kInt32},
                                       {"i2", "I16", 2, kInt32},
                                       {"u1", "U8", 1, kInt32, true},
                                       {"u2", "U16", 2, kInt32, true},
                                       {"u4", "U32", 4, kInt64, true},
                                       {"u8", "U64", 8, kInt64, true},
                                       {"", "F8_E5M2", 1, kFloat16, false, half_of_e5m2},
                                       {"", "F8_E4M3", 1, kFloat16, false, half_of_e4m3}};

// From the last element back, so that none is overwritten before it is read.
template <class From, class To, class Convert = std::identity>
void widen_in_place(const Array& array, Convert convert = {}) {
  for (std::int64_t i = array.numel() - 1; i >= 0; --i) {
    From narrow{};
    std::memcpy(&narrow, array.bytes() + i * sizeof(From), sizeof(From));
    const To wide = convert(narrow);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
    std::memcpy(array.bytes() + i * sizeof(To), &wide, sizeof(To));
  }
}

void widen(const Array& array, const StoredType& type) {
  using std::int32_t;
  if (type.as_half != nullptr)
    return widen_in_place<std::uint8_t, std::uint16_t>(array, type.as_half);
  if (type.bytes == 4) return widen_in_place<std::uint32_t, std::int64_t>(array);
  if (type.is_unsigned) {
    return type.bytes == 1 ? widen_in_place<std::uint8_t, int32_t>(array)
                           : widen_in_place<std::uint16_t, int32_t>(array);
  }
  type.bytes == 1 ? widen_in_place<std::int8_t, int32_t>(array)
                  : widen_in_place<std::int16_t, int32_t>(array);
}

}  // namespace

const StoredType* stored_type(std::string_view StoredType::*format, std::string_view code) {
  for (const StoredType& type : kStoredTypes) {
    if (!code.empty() && type.*format == code) return &type;
  }
  return nullptr;
}

const StoredType& stored_type(DType dtype) { return kStoredTypes[static_cast<std::size_t>(dtype)]; }

std::uint64_t claimed_bytes(const InputFile& file, std::string_view what, const Shape& shape,
                            const StoredType& type) {
  try {
    return checked_numel(shape) * type.bytes;
  } catch (const Error&) {
    fail_in(file.path(), what, " has ",
            rank(shape) > kMaxRank ? text("more than ", kMaxRank, " dims")
                                   : text("the impossible shape ", shape));
  }
}

Array read_elements(const InputFile& file, std::uint64_t offset, std::string_view what,
                    const Shape& shape, const StoredType& type, bool big_endian) {
  const std::uint64_t bytes = claimed_bytes(file, what, shape, type);
  file.require(offset, bytes, what);
  Array array = Array::empty(shape, type.dtype);
  std::byte* const data = array.bytes();
  file.read_into(data, offset, bytes);
  const std::int64_t word = is_complex(type.dtype) ? type.bytes / 2 : type.bytes;
  for (std::uint64_t at = 0; big_endian && at < bytes; at += word) {
    std::reverse(data + at, data + at + word);
  }
  if (type.dtype == kBool) {
    std::replace_if(
        data, data + bytes, [](std::byte b) { return b != std::byte{0}; }, std::byte{1});
  } else if (type.bytes < itemsize(type.dtype)) {
    widen(array, type);
  } else if (type.is_unsigned) {
    const auto* const first = array.data<std::int64_t>();
    const auto* const large =
        std::find_if(first, first + array.numel(), [](auto n) { return n < 0; });
    if (large != first + array.numel()) {
      fail_in(file.path(), "element ", large - first, " of ", what, " is ",
              static_cast<std::uint64_t>(*large), ", which does not fit int64");
    }
  }
  return array;
}

void write_elements(AtomicFile& file, const Array& array) {
  file.write(array.bytes(), array.numel() * itemsize(array.dtype()));
}

std::uint64_t from_little_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

std::string to_little_endian(std::uint64_t number, int bytes) {
  std::string encoded(bytes, '\0');
  std::memcpy(encoded.data(), &number, bytes);
  return encoded;
}

void fail_no_tensor(const std::filesystem::path& path, const std::string& name,
                    const std::vector<std::string>& keys) {
  fail_in(path, "it has no tensor ", excerpt(name), " among its ", keys.size(),
          keys.empty() ? "" : ": ", excerpts(keys));
}

}  // namespace twingrad::detail
