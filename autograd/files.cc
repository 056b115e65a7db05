#include "twingrad/autograd/files.h"

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/copies.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/staged_files.h"
#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/io/mtx.h"
#include "twingrad/core/io/npy.h"
#include "twingrad/core/io/safetensors.h"

namespace twingrad {

using namespace detail;

namespace {

Array on_host(const Tensor& x) {
  refuse_in_capture("return the tensor, and save it outside");
  return dense_on_host(checked_array(x));
}

std::map<std::string, Array> on_host(const NamedTensors& tensors) {
  std::map<std::string, Array> arrays;
  for (const auto& [name, x] : tensors) arrays[name] = on_host(x);
  return arrays;
}

Tensor loaded(Array values) {
  return contiguous(filled_tensor(std::move(values)).to(default_device()));
}

template <class Reader>
NamedTensors all_loaded(const Reader& reader) {
  NamedTensors tensors;
  for (const auto& [name, entry] : reader.entries()) tensors[name] = loaded(reader.read(name));
  return tensors;
}

}  // namespace

void detail::stage_npy(AtomicFile& file, const Tensor& x) {
  write_npy(file, on_host(x.dtype() == kBFloat16 ? cast(x.detach(), kFloat32) : x));
}

void detail::stage_safetensors(AtomicFile& file, const NamedTensors& tensors,
                               const SafetensorsOptions& options) {
  write_safetensors(file, on_host(tensors), options.metadata);
}

void detail::stage_safetensors_update(AtomicFile& file, const NamedTensors& tensors) {
  if (!exists(file.path()) || is_empty(file.path())) return stage_safetensors(file, tensors);
  const SafetensorsReader old(file.path());
  write_safetensors(file, on_host(tensors), old.metadata(), &old);
}

void detail::stage_mtx(AtomicFile& file, const Value& matrix, const MtxOptions& options) {
  const Tensor stored = matrix.stored().detach();
  const bool fits = matrix.is_sparse() ? matrix.shape().size() == 2 && stored.dim() == 1
                                       : stored.dim() == 1 || stored.dim() == 2;
  if (!fits) {
    fail(ErrorCode::kShape, "the format holds a sparse matrix with no dense dims, or a dense ",
         "matrix or vector; got shape ", matrix.shape());
  }
  MtxMatrix content;
  if (matrix.is_sparse() || options.pattern) content.pattern = matrix.sparse().pattern();
  if (!options.pattern) {
    const Tensor wide = cast(stored, widest_type(promote_types(stored.dtype(), kInt64)));
    const bool is_column = !matrix.is_sparse() && wide.dim() == 1;
    content.values = on_host(is_column ? reshape(wide, {wide.numel(), 1}) : wide);
  }
  write_mtx(file, content, options.symmetry, options.comment);
}

Tensor load_npy(const std::string& path) {
  const CallScope scope("load_npy");
  return loaded(read_npy(InputFile(path)));
}

void save_npy(const std::string& path, const Tensor& x) {
  const CallScope scope("save_npy");
  AtomicFile file(path);
  stage_npy(file, x);
  file.commit();
}

NamedTensors load_npz(const std::string& path) {
  const CallScope scope("load_npz");
  return all_loaded(NpzReader(path));
}

Tensor load_npz(const std::string& path, const std::string& name) {
  const CallScope scope("load_npz");
  return loaded(NpzReader(path).read(name));
}

NamedTensors load_safetensors(const std::string& path) {
  const CallScope scope("load_safetensors");
  return all_loaded(SafetensorsReader(path));
}

Tensor load_safetensors(const std::string& path, const std::string& name) {
  const CallScope scope("load_safetensors");
  return loaded(SafetensorsReader(path).read(name));
}

std::map<std::string, std::string> load_safetensors_metadata(const std::string& path) {
  const CallScope scope("load_safetensors_metadata");
  return SafetensorsReader(path).metadata();
}

void save_safetensors(const std::string& path, const NamedTensors& tensors,
                      const SafetensorsOptions& options) {
  const CallScope scope("save_safetensors");
  AtomicFile file(path);
  stage_safetensors(file, tensors, options);
  file.commit();
}

Value load_mtx(const std::string& path) {
  const CallScope scope("load_mtx");
  const MtxContent content = read_mtx(InputFile(path));
  const Tensor values = loaded(content.values);
  if (!content.indices.defined()) return values;
  return from_entries(from_coo(content.indices, content.shape), values, Layout::kCoo);
}

void save_mtx(const std::string& path, const Value& matrix, const MtxOptions& options) {
  const CallScope scope("save_mtx");
  AtomicFile file(path);
  stage_mtx(file, matrix, options);
  file.commit();
}

}  // namespace twingrad
