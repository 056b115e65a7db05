// Files whose every failure is an `Error` that names them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "twingrad/core/fail.h"

namespace twingrad::detail {

template <class... Parts>
[[noreturn]] void fail_in(const std::filesystem::path& path, const Parts&... parts) {
  fail(ErrorCode::kFile, path.string(), ": ", parts...);
}

/// Text from a file, made safe to show: short, and with other bytes than printable ASCII escaped.
std::string excerpt(std::string_view content);
/// The first few names, each as an `excerpt`, and how many more there are.
std::string excerpts(const std::vector<std::string>& names);

/// A regular file, so that its size is known before anything is allocated for its content.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  /// Bytes in memory, which `name` stands for in errors.
  InputFile(std::filesystem::path name, std::string content);
  ~InputFile();
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::uint64_t size() const { return size_; }

  /// `what` names the part, for the error if the file ends too soon.
  void require(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const;
  std::string read(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const;
  void read_into(void* to, std::uint64_t offset, std::uint64_t bytes) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  std::string content_;  // If there is no descriptor.
  std::uint64_t size_ = 0;
};

/// Writes beside its target, which `commit` then replaces in one step. Until then, and if anything
/// fails, the target is as it was. A symbolic link is followed, and permissions are kept.
/// A process's first save in a folder deletes the temporary files that killed saves left there.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  const std::filesystem::path& path() const { return path_; }
  void write(const void* data, std::size_t bytes);
  void write(std::string_view content) { write(content.data(), content.size()); }
  /// Puts the content on the disk. After this, only the renaming can fail.
  void finish();
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
  bool is_finished_ = false;
};

/// Has other processes wait while this one reads, changes and replaces files in a folder. Where the
/// file system cannot lock, it does nothing.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  ~FolderLock();
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace twingrad::detail
