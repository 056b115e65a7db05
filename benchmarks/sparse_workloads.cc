#include "workload.h"

namespace workloads {
namespace {

using tg::SparseTensor;
using tg::Tensor;

// The graph's adjacency matrix, as a variable with uniform values.
SparseTensor graph(double bound, double centre) {
  const Tensor edges = graph_edges();
  const Tensor values = uniform(1, {edges.size(1)}, bound, centre);
  return tg::to_sparse_csr(tg::sparse_coo(edges, values, {kNodes, kNodes})).requires_grad_();
}

// The results are the values of f(a), then those of the gradient for a.
Step forward_and_backward(SparseTensor (*f)(const SparseTensor&), const SparseTensor& a) {
  return [f, a, cotangent = tg::with_values(a, uniform(2, {a.nnz()}))] {
    const SparseTensor y = f(a);
    return Tensors{y.values().detach(), tg::grad(y, a, {.grad_outputs = cotangent}).values()};
  };
}

Step sparse_unary() {
  return forward_and_backward(
      [](const SparseTensor& a) { return tg::tanh(tg::sin(tg::sqrt(tg::relu(a)))); },
      graph(1, 1.5));
}

Step sparse_softmax() {
  return forward_and_backward([](const SparseTensor& a) { return tg::softmax(a, -1); },
                              graph(4, 0));
}

Step spmm() {
  return [a = graph(1, 0), x = uniform(2, {kNodes, 64}).requires_grad_(),
          cotangent = uniform(3, {kNodes, 64})] {
    const Tensor y = tg::matmul(a, x);
    const std::vector<tg::Value> gradients = tg::grad(y, {a, x}, {.grad_outputs = cotangent});
    return Tensors{y.detach(), gradients[0].sparse().values(), gradients[1]};
  };
}

}  // namespace

std::vector<Workload> sparse_workloads() {
  return {{"sparse_unary", sparse_unary}, {"sparse_softmax", sparse_softmax}, {"spmm", spmm}};
}

}  // namespace workloads
