// The safetensors format: the length of a JSON header, the header, and the tensors' bytes end to
// end.
#pragma once

#include <map>
#include <string>

#include "twingrad/core/io/elements.h"

namespace twingrad::detail {

using Metadata = std::map<std::string, std::string>;

/// Checks the whole header against the file's size, and reads tensors on demand.
class SafetensorsReader {
 public:
  struct Entry {
    const StoredType* type = nullptr;
    Shape shape;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  explicit SafetensorsReader(const std::filesystem::path& path);

  const std::map<std::string, Entry>& entries() const { return entries_; }
  const Metadata& metadata() const { return metadata_; }
  Array read(const std::string& name) const;

 private:
  void require_no_gaps() const;

  InputFile file_;
  std::uint64_t data_at_ = 0;
  std::map<std::string, Entry> entries_;
  Metadata metadata_;
};

/// From contiguous arrays on the CPU.
void write_safetensors(AtomicFile& file, const std::map<std::string, Array>& arrays,
                       const Metadata& metadata);

}  // namespace twingrad::detail
