#include "twingrad/core/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/escaping.h"

namespace twingrad::detail {
namespace {

// macOS refuses a single read or write of 2 GiB or more.
constexpr std::uint64_t kMostBytesAtOnce = 1 << 30;

[[noreturn]] void fail_to(const char* action, const std::filesystem::path& path,
                          int error = errno) {
  fail_in(path, "cannot ", action, " it: ", std::generic_category().message(error));
}

std::filesystem::path behind_links(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  std::error_code not_a_link;
  for (int links = 0; links < kMostLinks; ++links) {
    const std::filesystem::path next = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link) return path;
    path = path.parent_path() / next;
  }
  fail_to("write", path, ELOOP);
}

}  // namespace

std::string excerpt(std::string_view content) {
  constexpr std::size_t kLongest = 60;
  return text("\"", absl::CHexEscape(std::string(content.substr(0, kLongest))),
              content.size() > kLongest ? "...\"" : "\"");
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::filesystem::path& path)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_to("open", path);
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail_in(path, "it is not a regular file");
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::require(std::uint64_t offset, std::uint64_t bytes, std::string_view what) const {
  if (offset <= size_ && bytes <= size_ - offset) return;
  fail_in(path_, "it is truncated: ", what, " needs ", bytes, " bytes from byte ", offset,
          " on, but the file has ", size_);
}

std::string InputFile::read(std::uint64_t offset, std::uint64_t bytes,
                            std::string_view what) const {
  require(offset, bytes, what);
  std::string content(bytes, '\0');
  read_into(content.data(), offset, bytes);
  return content;
}

void InputFile::read_into(void* to, std::uint64_t offset, std::uint64_t bytes) const {
  for (std::uint64_t done = 0; done < bytes;) {
    const ssize_t count =
        pread(descriptor_, static_cast<char*>(to) + done, std::min(bytes - done, kMostBytesAtOnce),
              static_cast<off_t>(offset + done));
    if (count == 0) fail_in(path_, "it was truncated while it was being read");
    if (count < 0 && errno != EINTR) fail_to("read", path_);
    if (count > 0) done += count;
  }
}

AtomicFile::AtomicFile(const std::filesystem::path& path)
    : path_(path), target_(behind_links(path)) {
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) fail_in(path, "it exists, and is not a regular file");
  if (replaces && access(target_.c_str(), W_OK) != 0) fail_to("write", path);
  static std::atomic<unsigned> serial{0};
  do {
    temporary_ = target_.parent_path() / text(".twingrad-", getpid(), "-", serial++, ".tmp");
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_to("write", path);
  if (replaces) fchmod(descriptor_, old.st_mode & 0777);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(const void* data, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const ssize_t count = ::write(descriptor_, static_cast<const char*>(data) + done,
                                  std::min<std::uint64_t>(bytes - done, kMostBytesAtOnce));
    if (count < 0 && errno != EINTR) fail_to("write", path_);
    if (count > 0) done += count;
  }
}

void AtomicFile::finish() {
  if (descriptor_ < 0) return;
  if (fsync(descriptor_) != 0 || close(std::exchange(descriptor_, -1)) != 0)
    fail_to("write", path_);
}

void AtomicFile::commit() {
  finish();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_to("replace", path_);
  temporary_.clear();
}

}  // namespace twingrad::detail
