// The element types that files hold, and how they become an array.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "twingrad/core/array.h"
#include "twingrad/core/io/file.h"

namespace twingrad::detail {

struct StoredType {
  /// The type's code in each format, without a byte order; empty if the format has none.
  std::string_view npy;
  std::string_view safetensors;
  std::int64_t bytes;
  /// The smallest dtype that holds its values.
  DType dtype;
  bool is_unsigned = false;
  /// For an 8-bit float, the bits of the float16 that has its value.
  std::uint16_t (*as_half)(std::uint8_t) = nullptr;
};

/// `format` is `&StoredType::npy` or `&StoredType::safetensors`. Null if the code is unknown.
const StoredType* stored_type(std::string_view StoredType::*format, std::string_view code);
const StoredType& stored_type(DType dtype);

/// The bytes that a header's shape claims. `what` names the tensor in errors.
std::uint64_t claimed_bytes(const InputFile& file, std::string_view what, const Shape& shape,
                            const StoredType& type);

/// Reads row-major elements from `offset` on, where the file must have room for them.
Array read_elements(const InputFile& file, std::uint64_t offset, std::string_view what,
                    const Shape& shape, const StoredType& type, bool big_endian);

/// The end of an error for a file that `torch.save` wrote.
inline constexpr const char* kConvertFromTorch =
    "a PyTorch file is a pickle, which is never loaded; convert it in Python with "
    "safetensors.torch.save_file(torch.load(\"in.pt\"), \"out.safetensors\")";

/// Of a contiguous array on the CPU, in little-endian order.
void write_elements(AtomicFile& file, const Array& array);

std::uint64_t from_little_endian(std::string_view bytes);
std::string to_little_endian(std::uint64_t number, int bytes);

template <class Map>
std::vector<std::string> keys_of(const Map& entries) {
  std::vector<std::string> keys;
  keys.reserve(entries.size());
  for (const auto& entry : entries) keys.push_back(entry.first);
  return keys;
}

[[noreturn]] void fail_no_tensor(const std::filesystem::path& path, const std::string& name,
                                 const std::vector<std::string>& keys);

}  // namespace twingrad::detail
