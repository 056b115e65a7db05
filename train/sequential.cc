#include "twingrad/train/sequential.h"

#include "twingrad/core/fail.h"
#include "twingrad/train/layers.h"

namespace twingrad {

using namespace detail;

Layer::Layer(Function::Unary f) : body_(f) {}
Tensor Layer::operator()(const Tensor& x) const { return body_(x); }
Module* Layer::module() { return module_in_ != nullptr ? module_in_(body_) : nullptr; }

Sequential::Sequential(std::initializer_list<Layer> layers) : layers_(layers) {}
void Sequential::push_back(Layer layer) { layers_.push_back(std::move(layer)); }

Tensor Sequential::operator()(const Tensor& x) const {
  Tensor h = x;
  for (const Layer& layer : layers_) h = layer(h);
  return h;
}

void Sequential::list(Members& members) {
  for (std::size_t i = 0; i < layers_.size(); ++i) {
    if (Module* const module = layers_[i].module()) members(text(i), *module);
  }
}

Module* Sequential::module_at(std::size_t position) {
  const CallScope scope("Sequential");
  if (position < layers_.size()) return layers_[position].module();
  fail(ErrorCode::kIndex, "there is no layer ", position, " among ", layers_.size());
}

void Sequential::refuse_type(std::size_t position) {
  const CallScope scope("Sequential");
  fail(ErrorCode::kInvalidArgument, "layer ", position, " is not a module of the type asked for");
}

MLP::MLP(const std::vector<std::int64_t>& widths, const MLPOptions& options) {
  const CallScope scope("MLP");
  if (widths.size() < 2) {
    fail(ErrorCode::kInvalidArgument, "needs the widths of the input and of each layer, got ",
         Shape(widths));
  }
  for (std::size_t k = 1; k < widths.size(); ++k) {
    if (k > 1) push_back(options.activation);
    if (k > 1 && options.dropout != 0) push_back(Dropout(options.dropout));
    push_back(Linear(widths[k - 1], widths[k], {.bias = options.bias}));
  }
}

MLP::MLP(std::initializer_list<std::int64_t> widths) : MLP(std::vector(widths)) {}

}  // namespace twingrad
