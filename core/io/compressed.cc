#include "twingrad/core/io/compressed.h"

#include <algorithm>

#ifdef TWINGRAD_HAVE_ZIP
#include <zip.h>
#include <zlib.h>
#endif

namespace twingrad::detail {

#ifdef TWINGRAD_HAVE_ZIP
namespace {

// `read(to, most)` gives a count of bytes, which is 0 at the end and after an error.
template <class Read>
std::string read_to_end(const Read& read) {
  constexpr unsigned kChunk = 1 << 16;
  std::string content;
  std::size_t size = 0;
  do {
    size = content.size();
    content.resize(size + kChunk);
    content.resize(size + read(content.data() + size, kChunk));
  } while (content.size() > size);
  return content;
}

}  // namespace

std::string gunzipped(const InputFile& file) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.path().c_str(), "rbe"),
                                                          gzclose);
  if (!stream) fail_in(file.path(), "cannot open it");
  std::string content = read_to_end(
      [&](char* to, unsigned most) { return std::max(gzread(stream.get(), to, most), 0); });
  int code = Z_OK;
  gzerror(stream.get(), &code);
  if (code == Z_BUF_ERROR) fail_in(file.path(), "it is truncated: its gzip stream has no end");
  if (code != Z_OK) fail_in(file.path(), "cannot unpack it: ", zError(code));
  return content;
}

ZipArchive::ZipArchive(const std::filesystem::path& path) : path_(InputFile(path).path()) {
  int code = 0;
  zip_t* const archive = zip_open(path.c_str(), ZIP_RDONLY, &code);
  if (archive == nullptr) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    fail_in(path, "it is not a whole zip archive: ", reason);
  }
  archive_ = std::shared_ptr<zip_t>(archive, zip_discard);
  for (zip_int64_t k = 0; k < zip_get_num_entries(archive, 0); ++k) {
    const char* const name = zip_get_name(archive, k, ZIP_FL_ENC_GUESS);
    if (name == nullptr) fail_in(path, "cannot list it: ", zip_strerror(archive));
    names_.emplace_back(name);
  }
}

InputFile ZipArchive::member(std::size_t index) const {
  auto* const archive = static_cast<zip_t*>(archive_.get());
  const std::string where = text(path_.string(), ", member ", excerpt(names_[index]));
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> stream(zip_fopen_index(archive, index, 0),
                                                                 zip_fclose);
  if (!stream) fail_in(where, "cannot unpack it: ", zip_strerror(archive));
  return {where, read_to_end([&](char* to, unsigned most) {
            const zip_int64_t count = zip_fread(stream.get(), to, most);
            if (count < 0) fail_in(where, "cannot unpack it: ", zip_file_strerror(stream.get()));
            return count;
          })};
}
#else
namespace {

[[noreturn]] void refuse_packed(const std::filesystem::path& path) {
  fail_in(path, "unpack it first, since twingrad was built without libzip and zlib");
}

}  // namespace

std::string gunzipped(const InputFile& file) {
  std::string content = file.read(0, file.size(), "its text");
  if (content.starts_with("\x1F\x8B")) refuse_packed(file.path());
  return content;
}

ZipArchive::ZipArchive(const std::filesystem::path& path) { refuse_packed(path); }
InputFile ZipArchive::member(std::size_t /*index*/) const { refuse_packed(path_); }
#endif

}  // namespace twingrad::detail
