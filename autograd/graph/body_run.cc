#include "twingrad/autograd/graph/body_run.h"

#include "twingrad/autograd/graph/elements.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/core/random.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

namespace {

using std::int64_t;

Tensor tensor_at(const BodyRun::Place& place, const Shape& shape) {
  return make_tensor(place.array->view(shape, contiguous_strides(shape), place.offset));
}

// Each piece of each result has a buffer of its own. A piece is an element, or else the whole.
std::vector<TensorVector> pieces_of(const Body& body, const TensorVector& arguments,
                                    Device device) {
  std::vector<TensorVector> pieces;
  if (device.is_cpu() && suits_elements(body.equations)) {
    pieces = run_by_elements(body.equations, arguments);
    for (TensorVector& elements : pieces) {
      for (Tensor& x : elements) x = clone(x);
    }
  } else {
    for (const Tensor& y : body(arguments))
      pieces.push_back({y.numel() == array_of(y).whole().numel() ? y : clone(y)});
  }
  return pieces;
}

BodyProgram program_for(const Body& body, Device device) {
  BodyProgram made;
  made.device = device;
  if (has_custom_op(body.equations)) return made;
  TensorVector stand_ins;
  for (std::size_t i = 0; i < body.equations.arguments.size(); ++i)
    stand_ins.push_back(
        make_tensor(Array::empty(body.argument(i).shape, body.argument(i).dtype, device)));
  std::optional<compiler::Transcript> found = compiler::transcribe([&] {
    TensorVector all;
    const std::vector<TensorVector> pieces = pieces_of(body, stand_ins, device);
    for (std::size_t k = 0; k < pieces.size(); ++k) {
      for (int64_t i = 0; i < std::ssize(pieces[k]); ++i) {
        const Array& piece = array_of(all.emplace_back(pieces[k][i]));
        made.results.push_back({piece.slot(), k, i, itemsize(piece.dtype())});
      }
    }
    return all;
  });
  if (!found) return made;
  made.given = std::move(found->given);
  for (compiler::BufferId id = 0; id < std::ssize(made.given.arrays); ++id) {
    Array& x = made.given.arrays[id];
    for (std::size_t i = 0; i < stand_ins.size() && x.defined(); ++i) {
      if (x.storage_id() != array_of(stand_ins[i]).storage_id()) continue;
      made.arguments.push_back({id, i, x.offset(), itemsize(x.dtype())});
      x = Array();
    }
  }
  made.program.emplace(compiler::Schedule(found->record, made.given.numbers, nullptr));
  return made;
}

}  // namespace

BodyRun::BodyRun(const Body& body, Device device) : body_(body), own_(body.programs_) {
  if (own_->device != device) *own_ = program_for(body, device);
  if (own_->program) own_->program->bind(own_->given, workspace_);
}

void BodyRun::operator()(std::span<const Place> arguments, std::span<const Place> results) {
  if (!own_->program) return interpret(arguments, results);
  compiler::Program& program = *own_->program;
  const auto point = [&](const BodyProgram::Link& link, const Place& place) {
    program.point(link.buffer, place.array->bytes() + (place.offset + link.offset) * link.itemsize);
  };
  for (const BodyProgram::Link& link : own_->arguments) point(link, arguments[link.index]);
  for (const BodyProgram::Link& link : own_->results) point(link, results[link.index]);
  program.run_steps(own_->given, workspace_, false);
}

TensorVector BodyRun::operator()(const TensorVector& arguments) {
  TensorVector all;
  for (const Tensor& x : arguments) all.push_back(contiguous(x));
  for (std::size_t k = 0; k < body_.equations.results.size(); ++k)
    all.push_back(
        make_tensor(Array::empty(body_.result(k).shape, body_.result(k).dtype, *own_->device)));
  std::vector<Place> places;
  for (const Tensor& x : all) places.push_back({&array_of(x)});
  (*this)(std::span(places).first(arguments.size()), std::span(places).subspan(arguments.size()));
  return part_of(all, arguments.size(), all.size());
}

void BodyRun::interpret(std::span<const Place> arguments, std::span<const Place> results) const {
  TensorVector given;
  for (const Place& place : arguments)
    given.push_back(tensor_at(place, body_.argument(given.size()).shape));
  const Generator watched(0);
  const GeneratorGuard guard(watched);
  const TensorVector found = body_(given);
  if (watched.state().counter != 0) {
    fail(ErrorCode::kNotCompilable,
         "a custom kernel in the function draws random numbers, which a ",
         "derivative could not draw again; make them an input of that op");
  }
  for (std::size_t k = 0; k < found.size(); ++k)
    tensor_at(results[k], found[k].shape()).copy_(found[k]);
}

}  // namespace twingrad::detail
