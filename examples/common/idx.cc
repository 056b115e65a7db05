#include "idx.h"

#include <zlib.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <vector>

namespace examples {
namespace {

[[noreturn]] void refuse(const std::filesystem::path& path, const std::string& reason) {
  throw std::runtime_error(path.string() + ": " + reason);
}

std::vector<unsigned char> read_bytes(const std::filesystem::path& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file) refuse(path, "cannot open it, with or without .gz");
  std::vector<unsigned char> bytes;
  std::array<unsigned char, 1 << 16> chunk{};
  for (int count = 0; (count = gzread(file.get(), chunk.data(), chunk.size())) > 0;) {
    bytes.insert(bytes.end(), chunk.begin(), chunk.begin() + count);
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status != Z_OK) refuse(path, "cannot read it to its end; it is damaged or cut short");
  return bytes;
}

}  // namespace

// The header is 0, 0, 8 for bytes and the rank, then each size in four big-endian bytes.
twingrad::Tensor read_idx(std::filesystem::path path, int rank) {
  if (!std::filesystem::exists(path)) path += ".gz";
  const std::vector<unsigned char> bytes = read_bytes(path);
  const int header = 4 + 4 * rank;
  if (std::ssize(bytes) < header || bytes[0] != 0 || bytes[1] != 0 || bytes[2] != 8 ||
      bytes[3] != rank) {
    refuse(path, "not an IDX file of bytes with " + std::to_string(rank) + " dims");
  }
  twingrad::Shape shape;
  double count = 1;
  for (int at = 4; at < header; at += 4) {
    std::int64_t size = 0;
    for (int i = 0; i < 4; ++i) size = size << 8 | bytes[at + i];
    shape.push_back(size);
    count *= static_cast<double>(size);
  }
  if (count != static_cast<double>(std::ssize(bytes) - header)) {
    refuse(path, "its header gives the shape " + to_string(shape) + ", but " +
                     std::to_string(bytes.size() - header) + " bytes follow");
  }
  return twingrad::tensor(std::vector<float>(bytes.begin() + header, bytes.end()), shape);
}

}  // namespace examples
