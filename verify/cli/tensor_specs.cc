#include "twingrad/verify/cli/tensor_specs.h"

#include <algorithm>
#include <list>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "twingrad/autograd/files.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/staged_files.h"
#include "twingrad/core/io/npy.h"
#include "twingrad/core/io/safetensors.h"

namespace twingrad::cli {
namespace {

using detail::language::is_name;

// File errors name their file, so the function that met them would only be noise.
template <class F>
auto without_call_name(const F& f) {
  const detail::CallScope scope("file");
  try {
    return f();
  } catch (const Error& error) {
    const std::string message = error.what();
    throw Error(error.code(), message.starts_with("file: ") ? message.substr(6) : message);
  }
}

enum class Format { kNpy, kNpz, kMtx, kGzippedMtx, kSafetensors };

struct FileSpec {
  bool has_keys() const { return format == Format::kSafetensors || format == Format::kNpz; }

  std::string path;
  Format format;
  std::optional<std::string> key{};
};

std::optional<FileSpec> as_file(const std::string& spec) {
  constexpr std::pair<std::string_view, Format> kExtensions[] = {
      {".safetensors", Format::kSafetensors},
      {".npz", Format::kNpz},
      {".npy", Format::kNpy},
      {".mtx", Format::kMtx},
      {".mtx.gz", Format::kGzippedMtx}};
  const std::string lower = absl::AsciiStrToLower(spec);
  for (const auto& [extension, format] : kExtensions) {
    const FileSpec whole{spec, format};
    if (const std::size_t at = lower.find(text(extension, ":"));
        whole.has_keys() && at != std::string::npos) {
      const std::size_t colon = at + extension.size();
      return FileSpec{spec.substr(0, colon), format, spec.substr(colon + 1)};
    }
    if (lower.ends_with(extension)) return whole;
  }
  return std::nullopt;
}

[[noreturn]] void refuse_extension(const std::string& spec, const char* expected) {
  const std::string extension = std::filesystem::path(spec).extension().string();
  if (extension == ".pt" || extension == ".pth") refuse(spec, ": ", detail::kConvertFromTorch);
  refuse(spec, ": ", extension.empty() ? "no extension" : text("unknown extension ", extension),
         "; expected ", expected);
}

bool looks_like_a_literal(const std::string& spec) {
  std::string bare(absl::StripAsciiWhitespace(spec));
  if (bare.starts_with('[') || bare.starts_with('(') || bare == "True" || bare == "False")
    return true;
  if (bare.ends_with('j') && bare.find_first_not_of("0123456789.+-ej") == std::string::npos)
    return true;
  double number = 0;
  return absl::SimpleAtod(bare, &number);
}

Tensor read_literal(const std::string& spec) {
  const std::size_t colon = spec.find(':');
  const std::string body = spec.substr(colon + 1);  // All of it, if there is no colon.
  if (!looks_like_a_literal(body))
    refuse_extension(spec,
                     "a .npy, .npz, .safetensors, .mtx or .mtx.gz file, or a literal such as [1,2] "
                     "or int64:[0,2]");
  const std::optional<DType> named = detail::dtype_named(spec.substr(0, colon));
  if (colon != std::string::npos && !named) {
    refuse(spec, ": unknown dtype ", spec.substr(0, colon), "; expected ", detail::kAnyType);
  }
  const Argument numbers =
      Script({text("the literal ", detail::excerpt(spec)), body}).run(Variables());
  Tensor exact;
  try {
    const detail::CallScope scope("not a tensor");
    exact = detail::tensor_from_lists(numbers);
  } catch (const Error& error) {
    refuse(detail::excerpt(spec), " is ", error.what());
  }
  const DType dtype = named.value_or(promote_types(exact.dtype(), kFloat64));
  Tensor typed = cast(exact, dtype);
  if (!detail::is_differentiable(dtype) || is_complex(exact.dtype()) > is_complex(dtype)) {
    const DType common = promote_types(exact.dtype(), dtype);
    const std::vector<bool> changed =
        (cast(typed, common) != cast(exact, common)).to_vector<bool>();
    if (std::count(changed.begin(), changed.end(), true) > 0) {
      refuse(detail::excerpt(spec), " holds a number that does not fit ", dtype);
    }
  }
  return typed;
}

std::vector<std::string> keys_in(const FileSpec& file) {
  return file.format == Format::kNpz
             ? detail::keys_of(detail::NpzReader(file.path).entries())
             : detail::keys_of(detail::SafetensorsReader(file.path).entries());
}

Value read_file(const FileSpec& file, const std::string& preferred_key) {
  if (file.format == Format::kNpy) return load_npy(file.path);
  if (!file.has_keys()) return load_mtx(file.path);
  const auto load = [&](const std::string& key) {
    return file.format == Format::kNpz ? load_npz(file.path, key)
                                       : load_safetensors(file.path, key);
  };
  if (file.key) return load(*file.key);
  const std::vector<std::string> keys = keys_in(file);
  if (keys.size() == 1) return load(keys[0]);
  if (std::count(keys.begin(), keys.end(), preferred_key) > 0) return load(preferred_key);
  refuse(file.path, " holds ", keys.size(), " tensors; name one, as in ", file.path, ":KEY");
}

// A tensor of a dtype that twingrad lacks is left out.
NamedTensors read_all(const FileSpec& file) {
  if (file.format == Format::kNpz) return load_npz(file.path);
  const detail::SafetensorsReader reader(file.path);
  NamedTensors tensors;
  for (const auto& [key, entry] : reader.entries()) {
    if (entry.type != nullptr)
      tensors[key] = detail::filled_tensor(reader.read(key)).to(default_device());
  }
  return tensors;
}

Value tensor_to_write(const std::string& name, const Argument& value, Format format) {
  if (value.as_value().is_sparse() && format != Format::kMtx) {
    refuse("--out ", name, " is sparse; write it to a .mtx file, or write its to_dense, ",
           "or its indices and values");
  }
  if (value.as_value().defined()) return value.as_value();
  if (value.get<Scalar>() != nullptr) return detail::tensor_from_lists(value);
  refuse("--out ", name, " is ",
         value.get<Argument::List>() != nullptr ? "a list" : to_string(value),
         ", not a tensor; unpack or stack it");
}

}  // namespace

std::pair<std::string, std::string> split_assignment(const char* flag, const std::string& spec) {
  const std::size_t equals = spec.find('=');
  const std::string name(absl::StripAsciiWhitespace(spec.substr(0, equals)));
  if (equals == std::string::npos || !is_name(name) || equals + 1 == spec.size()) {
    refuse("--", flag, " needs NAME=VALUE, where a program could use NAME; got ", spec);
  }
  return {name, spec.substr(equals + 1)};
}

Value read_tensor(const std::string& spec, const std::string& key) {
  const std::optional<FileSpec> file = as_file(spec);
  return file ? without_call_name([&] { return read_file(*file, key); })
              : Value(read_literal(spec));
}

Inputs read_inputs(const std::vector<std::string>& specs) {
  Inputs inputs;
  for (const std::string& spec : specs) {
    const std::optional<FileSpec> file = as_file(spec);
    const bool named =
        spec.find('=') != std::string::npos && is_name(spec.substr(0, spec.find('=')));
    if (!named && file && file->key) {
      inputs.emplace_back(*file->key, read_tensor(spec));
    } else if (!named && file && file->has_keys()) {
      const NamedTensors all = without_call_name([&] { return read_all(*file); });
      inputs.insert(inputs.end(), all.begin(), all.end());
    } else {
      const auto [name, value] = split_assignment("in", spec);
      inputs.emplace_back(name, read_tensor(value, name));
    }
  }
  std::map<std::string, int> counts;
  for (const auto& [name, x] : inputs) {
    if (++counts[name] > 1) refuse("--in gives ", name, " twice");
  }
  return inputs;
}

Variables as_variables(const Inputs& inputs) {
  Variables variables;
  for (const auto& [name, x] : inputs) {
    const Tensor& stored = x.stored();
    const bool needs_leaf = detail::is_differentiable(stored.dtype()) && !stored.requires_grad();
    variables[name] = needs_leaf ? x.storing(stored.detach().requires_grad_()) : x;
  }
  return variables;
}

Outputs::Outputs(const std::vector<std::string>& specs,
                 const std::vector<std::string>& known_names) {
  for (const std::string& spec : specs) {
    const auto [name, destination] = split_assignment("out", spec);
    if (std::count(known_names.begin(), known_names.end(), name) == 0) {
      refuse("--out ", name, ": the program assigns no such name", suggestion(name, known_names));
    }
    const std::optional<FileSpec> target = as_file(destination);
    if (!target || target->format == Format::kNpz || target->format == Format::kGzippedMtx)
      refuse("--out ", name, ": cannot write ", destination,
             "; expected a .npy, .safetensors or .mtx file");
    File& file = files_[std::filesystem::weakly_canonical(std::filesystem::absolute(target->path))];
    file.path = target->path;
    if (!file.names.emplace(target->has_keys() ? target->key.value_or(name) : "", name).second) {
      refuse("--out writes ", destination, " twice");
    }
  }
}

std::set<std::string> Outputs::names() const {
  std::set<std::string> all;
  for (const auto& [path, file] : files_) {
    for (const auto& [key, name] : file.names) all.insert(name);
  }
  return all;
}

void Outputs::write(const Variables& variables) const {
  without_call_name([&] {
    // Commands that add to one file take turns. All lock in one order.
    std::set<std::filesystem::path> folders;
    for (const auto& [canonical, file] : files_) {
      if (as_file(file.path)->has_keys())
        folders.insert(std::filesystem::path(canonical).parent_path());
    }
    const std::list<detail::FolderLock> locks(folders.begin(), folders.end());
    std::list<detail::AtomicFile> staged;
    for (const auto& [canonical, file] : files_) {
      const Format format = as_file(file.path)->format;
      std::map<std::string, Value> tensors;
      for (const auto& [key, name] : file.names)
        tensors[key] = tensor_to_write(name, variables.at(name), format);
      detail::AtomicFile& out = staged.emplace_back(file.path);
      if (format == Format::kNpy) {
        detail::stage_npy(out, tensors.begin()->second);
      } else if (format == Format::kMtx) {
        detail::stage_mtx(out, tensors.begin()->second);
      } else {
        detail::stage_safetensors_update(out, NamedTensors(tensors.begin(), tensors.end()));
      }
      out.finish();
    }
    for (detail::AtomicFile& out : staged) out.commit();
  });
}

}  // namespace twingrad::cli
