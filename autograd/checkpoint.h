// Trades time for memory. `checkpoint(f, x)` is `f(x)`, but the values that f's ops save are
// dropped, and computed again when a backward pass needs them:
//
//   for (const Block& block : blocks) h = checkpoint(block, h);
//
// Tensors that f captures get their gradients as usual. Checkpoints nest, work at every order, and
// draw the same random numbers. Since f runs again later, it must capture by value anything that
// may be gone or changed by then, and have no side effects. If its ops get other tensors or numbers
// the second time, the backward pass throws `ErrorCode::kStaleValue`.
#pragma once

#include <initializer_list>
#include <vector>

#include "twingrad/autograd/function.h"

namespace twingrad {

std::vector<Tensor> checkpoint(const Function& f, const std::vector<Tensor>& inputs);
std::vector<Tensor> checkpoint(const Function& f, std::initializer_list<Tensor> inputs);
/// For inputs of which some are sparse. The results may be too.
std::vector<Value> checkpoint(const Function& f, const MixedList& inputs);
/// For a function with one input and one output.
Tensor checkpoint(const Function& f, const Tensor& input);

}  // namespace twingrad
