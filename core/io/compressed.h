// Zip archives through libzip, and gzip through zlib. Memory grows with what is unpacked, never
// with what a header claims.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "twingrad/core/io/file.h"

namespace twingrad::detail {

/// All of a file, unpacked if it is gzipped.
std::string gunzipped(const InputFile& file);

class ZipArchive {
 public:
  explicit ZipArchive(const std::filesystem::path& path);

  /// In the archive's order.
  const std::vector<std::string>& names() const { return names_; }
  /// A file in memory, whose path shows that of the archive.
  InputFile member(std::size_t index) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<void> archive_;
  std::vector<std::string> names_;
};

}  // namespace twingrad::detail
