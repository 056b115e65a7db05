#include "twingrad/core/io/npy.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <optional>

#include "absl/strings/ascii.h"
#include "twingrad/core/io/elements.h"
#include "twingrad/core/views.h"

namespace twingrad::detail {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint64_t kLongestNpyHeader = 1 << 20;

// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, with its keys in any order.
class NpyHeader {
 public:
  NpyHeader(const InputFile& file, std::string_view content) : file_(file), rest_(content) {
    expect("{");
    while (!accept("}")) {
      read_entry();
      if (!accept(",") && !rest_.starts_with("}")) refuse("a comma or a closing brace");
    }
    skip_spaces();
    if (!rest_.empty()) refuse("nothing after the closing brace");
    if (!descr || !fortran_order || !shape) {
      fail_in(file.path(), "its header lacks descr, fortran_order or shape");
    }
  }

  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<Shape> shape;

 private:
  void read_entry() {
    const std::string_view key = quoted();
    expect(":");
    if (key == "descr" && !descr) {
      if (accept("["))
        fail_in(file_.path(), "it holds a structured array; save each field by itself");
      descr = quoted();
    } else if (key == "fortran_order" && !fortran_order) {
      fortran_order = accept("True");
      if (!*fortran_order) expect("False");
    } else if (key == "shape" && !shape) {
      shape = sizes();
    } else {
      fail_in(file_.path(), "its header has the unknown or repeated key ", excerpt(key));
    }
  }

  std::string_view quoted() {
    const std::string_view quote = accept("'") ? "'" : "\"";
    if (quote == "\"") expect(quote);
    const std::size_t end = rest_.find(quote);
    if (end == std::string_view::npos) refuse("a closing quote");
    const std::string_view content = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return content;
  }

  Shape sizes() {
    Shape read;
    expect("(");
    while (!accept(")")) {
      std::int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc()) refuse("a size that fits 64 bits");
      rest_.remove_prefix(end - rest_.data());
      read.push_back(size);
      accept("L");  // As Python 2 wrote long integers.
      if (!accept(",") && !rest_.starts_with(")")) refuse("a comma or a closing parenthesis");
    }
    return read;
  }

  void skip_spaces() {
    while (!rest_.empty() && absl::ascii_isspace(rest_[0])) rest_.remove_prefix(1);
  }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(token);
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail_in(file_.path(), "its header is not valid: expected ", expected, " at ", excerpt(rest_));
  }

  const InputFile& file_;
  std::string_view rest_;
};

const StoredType& type_of(const InputFile& file, std::string_view descr) {
  const bool has_order =
      !descr.empty() && std::string_view("<>|=").find(descr[0]) != std::string_view::npos;
  const std::string_view code = descr.substr(has_order ? 1 : 0);
  if (code.starts_with("O")) {
    fail_in(file.path(), "it holds pickled Python objects, which are never loaded; ",
            "convert the array to numbers before saving it");
  }
  const StoredType* const type = stored_type(&StoredType::npy, code);
  if (type != nullptr) return *type;
  fail_in(file.path(), "its dtype ", excerpt(descr),
          " is not a bool, integer, floating or complex type of a size that twingrad has");
}

}  // namespace

Array read_npy(const InputFile& file) {
  const std::string start =
      file.read(0, std::min<std::uint64_t>(file.size(), 6), "the magic string");
  if (!kMagic.starts_with(start)) {
    fail_in(file.path(), "it is not a .npy file: it starts with ", excerpt(start),
            start.starts_with("PK") ? ", like an .npz archive, which load_npz reads" : "");
  }
  const std::string version = file.read(0, 8, "the magic string").substr(6);
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    fail_in(file.path(), "its format version is ", from_little_endian(version.substr(0, 1)), ".",
            from_little_endian(version.substr(1)), "; 1.0 to 3.0 are known");
  }
  const std::uint64_t header_at = version[0] == 1 ? 10 : 12;
  const std::uint64_t length =
      from_little_endian(file.read(8, header_at - 8, "the header's length"));
  file.require(header_at, length, "the header");
  if (length > kLongestNpyHeader)
    fail_in(file.path(), "its header of ", length, " bytes is over 1 MiB");
  const std::string content = file.read(header_at, length, "the header");
  const NpyHeader header(file, content);

  const StoredType& type = type_of(file, *header.descr);
  Shape shape = *header.shape;
  const std::uint64_t end = header_at + length + claimed_bytes(file, "the array", shape, type);
  if (end < file.size()) {
    fail_in(file.path(), "it is inconsistent: ", file.size() - end,
            " bytes follow the data of shape ", shape);
  }
  if (*header.fortran_order) std::reverse(shape.begin(), shape.end());
  Array array = read_elements(file, header_at + length, text("the data of shape ", *header.shape),
                              shape, type, header.descr->starts_with(">"));
  if (!*header.fortran_order) return array;
  Dims order = shape;
  std::iota(std::reverse_iterator(order.end()), std::reverse_iterator(order.begin()), 0);
  return permuted(array, order);
}

NpzReader::NpzReader(const std::filesystem::path& path) : path_(path), archive_(path) {
  for (std::size_t k = 0; k < archive_.names().size(); ++k) {
    const std::string& name = archive_.names()[k];
    if (name.ends_with("/data.pkl")) fail_in(path, kConvertFromTorch);
    if (!name.ends_with(".npy")) fail_in(path, "its member ", excerpt(name), " is not a .npy file");
    if (!entries_.emplace(name.substr(0, name.size() - 4), k).second)
      fail_in(path, "it holds ", excerpt(name), " twice");
  }
}

Array NpzReader::read(const std::string& name) const {
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) fail_no_tensor(path_, name, keys_of(entries_));
  return read_npy(archive_.member(entry->second));
}

void write_npy(AtomicFile& file, const Array& array) {
  const StoredType& type = stored_type(array.dtype());
  const std::string sizes = to_string(array.shape());
  std::string header = text(
      "{'descr': '", type.bytes == 1 ? "|" : "<", type.npy, "', 'fortran_order': False, 'shape': (",
      sizes.substr(1, sizes.size() - 2), array.rank() == 1 ? ",), }" : "), }");
  // The data starts at a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  file.write(text(kMagic, to_little_endian(1, 2), to_little_endian(header.size(), 2), header));
  write_elements(file, array);
}

}  // namespace twingrad::detail
