// NumPy's format: a magic string, a version, and a Python dict that describes the data after it.
#pragma once

#include <map>

#include "twingrad/core/array.h"
#include "twingrad/core/io/compressed.h"
#include "twingrad/core/io/file.h"

namespace twingrad::detail {

/// A file in Fortran order gives a view with those strides.
Array read_npy(const InputFile& file);
/// Version 1.0, little-endian, C order, from a contiguous array on the CPU that is not bfloat16.
void write_npy(AtomicFile& file, const Array& array);

/// NumPy's zip archive of .npy files.
class NpzReader {
 public:
  explicit NpzReader(const std::filesystem::path& path);

  /// From each key to its place in the archive.
  const std::map<std::string, std::size_t>& entries() const { return entries_; }
  Array read(const std::string& name) const;

 private:
  std::filesystem::path path_;
  ZipArchive archive_;
  std::map<std::string, std::size_t> entries_;
};

}  // namespace twingrad::detail
