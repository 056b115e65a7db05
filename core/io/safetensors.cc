#include "twingrad/core/io/safetensors.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

namespace twingrad::detail {
namespace {

using Json = nlohmann::json;

constexpr std::uint64_t kLongestHeader = 100'000'000;  // As in the format's own library.
constexpr int kDeepestNesting = 8;
constexpr const char* kMetadataKey = "__metadata__";

// The watching pass keeps nothing: with a callback, the parser searches all that it has kept at the
// end of each object.
Json parse_header(const InputFile& file, const std::string& content) {
  std::set<std::string> names;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > kDeepestNesting) fail_in(file.path(), "its header is nested too deeply");
    if (event == Json::parse_event_t::key && depth == 1 && !names.insert(value).second) {
      fail_in(file.path(), "its header names ", excerpt(value.get<std::string>()), " twice");
    }
    return false;
  };
  try {
    const Json nothing = Json::parse(content, watch);
    Json header = Json::parse(content);
    if (header.is_object()) return header;
  } catch (const Json::parse_error& error) {
    fail_in(file.path(), "its header is not valid JSON, at byte ", 7 + error.byte, " of the file");
  } catch (const Json::exception&) {
    fail_in(file.path(), "its header holds a number that is out of range");
  }
  fail_in(file.path(), "its header is not a JSON object");
}

bool is_list_of_sizes(const Json& list) {
  return list.is_array() && std::all_of(list.begin(), list.end(), [](const Json& size) {
           return size.is_number_unsigned() && size.get<std::uint64_t>() >> 63 == 0;
         });
}

SafetensorsReader::Entry entry_of(const InputFile& file, const std::string& what,
                                  const Json& fields) {
  const auto field = [&](const char* key) {
    return fields.is_object() ? fields.value(key, Json()) : Json();
  };
  const Json dtype = field("dtype");
  const Json shape = field("shape");
  const Json offsets = field("data_offsets");
  if (!dtype.is_string() || !is_list_of_sizes(shape) || !is_list_of_sizes(offsets) ||
      offsets.size() != 2) {
    fail_in(file.path(), what, " needs a dtype, a shape of sizes and two data_offsets");
  }
  const auto code = dtype.get<std::string>();
  SafetensorsReader::Entry entry{code, stored_type(&StoredType::safetensors, code),
                                 shape.get<std::vector<std::int64_t>>(), offsets[0], offsets[1]};
  if (entry.end < entry.begin)
    fail_in(file.path(), "it is inconsistent: ", what, " ends before it begins");
  if (entry.type == nullptr) return entry;
  const std::uint64_t bytes = claimed_bytes(file, what, entry.shape, *entry.type);
  if (entry.end - entry.begin != bytes) {
    fail_in(file.path(), "it is inconsistent: ", what, " of shape ", entry.shape, " needs ", bytes,
            " bytes, but its offsets are ", entry.begin, " and ", entry.end);
  }
  return entry;
}

}  // namespace

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path) : file_(path) {
  const std::string start = file_.read(0, 8, "the header's length");
  const std::uint64_t length = from_little_endian(start);
  // torch.save writes a zip archive or, in its old format, a pickle that starts with a long
  // integer.
  const bool is_zip = start.starts_with("PK\3\4") && length > file_.size();
  if (is_zip || start.starts_with("\x80\x02\x8A\x0A")) fail_in(path, kConvertFromTorch);
  if (length > kLongestHeader) {
    fail_in(path, "it is not a .safetensors file: its header would have ", length, " bytes");
  }
  const Json header = parse_header(file_, file_.read(8, length, "the header"));
  data_at_ = 8 + length;
  for (const auto& [name, fields] : header.items()) {
    if (name != kMetadataKey) {
      entries_[name] = entry_of(file_, text("tensor ", excerpt(name)), fields);
    } else if (fields.is_object() &&
               std::all_of(fields.begin(), fields.end(), std::mem_fn(&Json::is_string))) {
      metadata_ = fields.get<Metadata>();
    } else if (!fields.is_null()) {
      fail_in(path, "its metadata must map strings to strings");
    }
  }
  require_no_gaps();
}

// This also means that no more can be allocated than a fixed multiple of the file's size.
void SafetensorsReader::require_no_gaps() const {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> ranges;
  ranges.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) ranges.emplace_back(entry.begin, entry.end, name);
  std::sort(ranges.begin(), ranges.end());
  std::uint64_t covered = 0;
  for (const auto& [begin, end, name] : ranges) {
    if (begin != covered) {
      fail_in(file_.path(), "it is inconsistent: tensor ", excerpt(name), " starts at offset ",
              begin, ", but the data before it ends at ", covered);
    }
    file_.require(data_at_ + begin, end - begin, text("tensor ", excerpt(name)));
    covered = end;
  }
  if (data_at_ + covered < file_.size()) {
    fail_in(file_.path(), "it is inconsistent: ", file_.size() - data_at_ - covered,
            " bytes follow its last tensor");
  }
}

Array SafetensorsReader::read(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail_no_tensor(file_.path(), name, keys_of(entries_));

  const Entry& entry = found->second;
  if (entry.type == nullptr) {
    fail_in(file_.path(), "tensor ", excerpt(name), " has the dtype ", excerpt(entry.code),
            ", which twingrad lacks");
  }
  return read_elements(file_, data_at_ + entry.begin, text("tensor ", excerpt(name)), entry.shape,
                       *entry.type, false);
}

void SafetensorsReader::copy(const Entry& entry, AtomicFile& to) const {
  constexpr std::uint64_t kPiece = 1 << 20;
  for (std::uint64_t at = entry.begin; at < entry.end; at += kPiece)
    to.write(file_.read(data_at_ + at, std::min(kPiece, entry.end - at), "a tensor"));
}

void write_safetensors(AtomicFile& file, const std::map<std::string, Array>& arrays,
                       const Metadata& metadata, const SafetensorsReader* kept) {
  std::vector<std::pair<std::string, SafetensorsReader::Entry>> ordered;
  for (const auto& [name, array] : arrays) {
    const StoredType& type = stored_type(array.dtype());
    if (name == kMetadataKey) fail_in(file.path(), "no tensor may be named ", name);
    if (type.safetensors.empty()) {
      fail_in(file.path(), "tensor ", excerpt(name), " is ", array.dtype(),
              ", which the format lacks; cast it, or write a .npy file");
    }
    const auto bytes = static_cast<std::uint64_t>(array.numel() * type.bytes);
    ordered.push_back({name, {std::string(type.safetensors), &type, array.shape(), 0, bytes}});
  }
  if (kept != nullptr) {
    std::copy_if(kept->entries().begin(), kept->entries().end(), std::back_inserter(ordered),
                 [&](const auto& entry) { return !arrays.contains(entry.first); });
  }
  // With the widest elements first, every tensor is aligned for a reader that maps the file.
  const auto width = [](const auto& named) {
    return named.second.type != nullptr ? named.second.type->bytes : 0;
  };
  std::stable_sort(ordered.begin(), ordered.end(),
                   [&](const auto& a, const auto& b) { return width(a) > width(b); });
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  std::uint64_t offset = 0;
  for (const auto& [name, entry] : ordered) {
    const std::uint64_t begin = std::exchange(offset, offset + (entry.end - entry.begin));
    header[name] = {{"dtype", entry.code},
                    {"shape", std::vector<std::int64_t>(entry.shape.begin(), entry.shape.end())},
                    {"data_offsets", {begin, offset}}};
  }
  std::string content;
  try {
    content = header.dump();
  } catch (const Json::exception&) {
    fail_in(file.path(), "names and metadata must be valid UTF-8");
  }
  content.append((8 - content.size() % 8) % 8, ' ');
  file.write(to_little_endian(content.size(), 8) + content);
  for (const auto& [name, entry] : ordered)
    arrays.contains(name) ? write_elements(file, arrays.at(name)) : kept->copy(entry, file);
}

}  // namespace twingrad::detail
