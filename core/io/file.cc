#include "twingrad/core/io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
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

constexpr std::string_view kTemporaryPrefix = ".twingrad-";

constinit std::atomic<unsigned> temporaries_made{0};
// The hashes of the folders that this process has lately saved in.
constinit std::atomic<std::size_t> tidied_folders[61]{};

// How the names of this machine's temporary files start.
std::string own_temporary_prefix() {
  char host[64] = {};
  gethostname(host, sizeof(host) - 1);
  return text(kTemporaryPrefix, host, "@");
}

// A save holds a lock on its temporary file, which ends with its process. A network file system may
// hide the locks of other machines, so their files must also have been idle for a day.
void remove_abandoned_files(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  const std::string own = own_temporary_prefix();
  const auto yesterday = fs::file_time_type::clock::now() - std::chrono::hours(24);
  std::error_code ignored;
  for (fs::directory_iterator entry(folder, ignored); entry != fs::directory_iterator();
       entry.increment(ignored)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(kTemporaryPrefix) || !name.ends_with(".tmp")) continue;
    if (!name.starts_with(own) && entry->last_write_time(ignored) > yesterday) continue;
    const int file = open(entry->path().c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (file < 0) continue;
    if (flock(file, LOCK_EX | LOCK_NB) == 0) unlink(entry->path().c_str());
    close(file);
  }
}

void wait_for_lock(int file) {
  while (flock(file, LOCK_EX) != 0 && errno == EINTR) {
  }
}

// False if another save took the new file for an abandoned one, just before it could be locked.
bool lock_new_file(int file) {
  wait_for_lock(file);
  struct stat status {};
  return fstat(file, &status) != 0 || status.st_nlink > 0;
}

std::filesystem::path folder_of(const std::filesystem::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

}  // namespace

std::string excerpt(std::string_view content) {
  constexpr std::size_t kLongest = 60;
  return text("\"", absl::CHexEscape(std::string(content.substr(0, kLongest))),
              content.size() > kLongest ? "...\"" : "\"");
}

std::string excerpts(const std::vector<std::string>& names) {
  constexpr std::size_t kMostListed = 8;
  std::string list;
  for (std::size_t i = 0; i < std::min(names.size(), kMostListed); ++i) {
    list += text(i == 0 ? "" : ", ", excerpt(names[i]));
  }
  return names.size() > kMostListed ? text(list, " and ", names.size() - kMostListed, " more")
                                    : list;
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

InputFile::InputFile(std::filesystem::path name, std::string content)
    : path_(std::move(name)), content_(std::move(content)), size_(content_.size()) {}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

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
  if (descriptor_ < 0) {
    std::copy_n(content_.data() + offset, bytes, static_cast<char*>(to));
    return;
  }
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
  // Listing the folder at every save would make many saves quadratic.
  const std::filesystem::path folder = folder_of(target_);
  if (const std::size_t hash = hash_value(folder);
      tidied_folders[hash % std::size(tidied_folders)].exchange(hash) != hash) {
    remove_abandoned_files(folder);
  }
  while (descriptor_ < 0) {
    temporary_ = folder / text(own_temporary_prefix(), getpid(), "-", temporaries_made++, ".tmp");
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) fail_to("write", path);
    if (descriptor_ >= 0 && !lock_new_file(descriptor_)) close(std::exchange(descriptor_, -1));
  }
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

// The file stays open, and so locked, until it has its final name.
void AtomicFile::finish() {
  if (!is_finished_ && fsync(descriptor_) != 0) fail_to("write", path_);
  is_finished_ = true;
}

void AtomicFile::commit() {
  finish();
  const std::filesystem::path folder = folder_of(target_);
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_to("replace", path_);
  temporary_.clear();
  // The new name lasts through a power cut only once the folder is on the disk. Not every folder
  // can be read or synced, and the save has happened either way.
  if (const int names = open(folder.c_str(), O_RDONLY | O_CLOEXEC); names >= 0) {
    fsync(names);
    close(names);
  }
}

FolderLock::FolderLock(const std::filesystem::path& folder)
    : descriptor_(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  if (descriptor_ >= 0) wait_for_lock(descriptor_);
}

FolderLock::~FolderLock() {
  if (descriptor_ >= 0) close(descriptor_);
}

}  // namespace twingrad::detail
