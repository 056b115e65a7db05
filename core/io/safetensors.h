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
    std::string code;
    /// Null if twingrad lacks that dtype. Only reading this entry is then refused.
    const StoredType* type = nullptr;
    Shape shape;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  explicit SafetensorsReader(const std::filesystem::path& path);

  const std::map<std::string, Entry>& entries() const { return entries_; }
  const Metadata& metadata() const { return metadata_; }
  Array read(const std::string& name) const;
  /// Appends the entry's bytes as they are.
  void copy(const Entry& entry, AtomicFile& to) const;

 private:
  void require_no_gaps() const;

  InputFile file_;
  std::uint64_t data_at_ = 0;
  std::map<std::string, Entry> entries_;
  Metadata metadata_;
};

/// From contiguous arrays on the CPU. The tensors of `kept` that have other names are copied too.
void write_safetensors(AtomicFile& file, const std::map<std::string, Array>& arrays,
                       const Metadata& metadata, const SafetensorsReader* kept = nullptr);

}  // namespace twingrad::detail
