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

Json parse_header(const InputFile& file, const std::string& content) {
  std::set<std::string> names;
  const auto watch = [&](int depth, Json::parse_event_t event, const Json& value) {
    if (depth > kDeepestNesting) fail_in(file.path(), "its header is nested too deeply");
    if (event == Json::parse_event_t::key && depth == 1 && !names.insert(value).second) {
      fail_in(file.path(), "its header names ", excerpt(value.get<std::string>()), " twice");
    }
    return true;
  };
  try {
    Json header = Json::parse(content, watch);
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
  SafetensorsReader::Entry entry{stored_type(&StoredType::safetensors, dtype.get<std::string>()),
                                 shape.get<std::vector<std::int64_t>>(), offsets[0], offsets[1]};
  if (entry.type == nullptr) {
    fail_in(file.path(), what, " has the dtype ", excerpt(dtype.get<std::string>()),
            ", which twingrad lacks");
  }
  const std::uint64_t bytes = claimed_bytes(file, what, entry.shape, *entry.type);
  if (entry.end < entry.begin || entry.end - entry.begin != bytes) {
    fail_in(file.path(), "it is inconsistent: ", what, " of shape ", entry.shape, " needs ", bytes,
            " bytes, but its offsets are ", entry.begin, " and ", entry.end);
  }
  return entry;
}

}  // namespace

SafetensorsReader::SafetensorsReader(const std::filesystem::path& path) : file_(path) {
  const std::uint64_t length = from_little_endian(file_.read(0, 8, "the header's length"));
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
  if (found == entries_.end()) {
    constexpr int kMostListed = 10;
    std::string listed;
    int count = 0;
    for (auto e = entries_.begin(); e != entries_.end() && count++ < kMostListed; ++e) {
      listed += text(listed.empty() ? ": " : ", ", excerpt(e->first));
    }
    fail_in(file_.path(), "it has no tensor ", excerpt(name), " among its ", entries_.size(),
            listed, count > kMostListed ? ", ..." : "");
  }
  const Entry& entry = found->second;
  return read_elements(file_, data_at_ + entry.begin, text("tensor ", excerpt(name)), entry.shape,
                       *entry.type, false);
}

void write_safetensors(AtomicFile& file, const std::map<std::string, Array>& arrays,
                       const Metadata& metadata) {
  // With the widest elements first, every tensor is aligned for a reader that maps the file.
  std::vector<std::pair<std::string, Array>> ordered(arrays.begin(), arrays.end());
  std::stable_sort(ordered.begin(), ordered.end(), [](const auto& a, const auto& b) {
    return itemsize(a.second.dtype()) > itemsize(b.second.dtype());
  });
  Json header = Json::object();
  if (!metadata.empty()) header[kMetadataKey] = metadata;
  std::int64_t offset = 0;
  for (const auto& [name, array] : ordered) {
    const StoredType& type = stored_type(array.dtype());
    if (name == kMetadataKey) fail_in(file.path(), "no tensor may be named ", name);
    if (type.safetensors.empty()) {
      fail_in(file.path(), "tensor ", excerpt(name), " is ", array.dtype(),
              ", which the format lacks; cast it, or write a .npy file");
    }
    const std::int64_t begin = std::exchange(offset, offset + array.numel() * type.bytes);
    header[name] = {
        {"dtype", type.safetensors},
        {"shape", std::vector<std::int64_t>(array.shape().begin(), array.shape().end())},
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
  for (const auto& [name, array] : ordered) write_elements(file, array);
}

}  // namespace twingrad::detail
