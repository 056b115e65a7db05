#include "graph_data.h"

#include <stdexcept>
#include <string>

namespace examples {
namespace {

using std::int64_t;

tg::SparseTensor load_matrix(const std::filesystem::path& path) {
  const tg::SparseTensor matrix = tg::to_sparse_csr(tg::load_mtx(path));
  if (tg::is_complex(matrix.dtype())) throw std::runtime_error(path.string() + " is complex");
  tg::SparseTensor narrow = tg::cast(matrix, tg::kFloat32);
  if (tg::all(tg::isfinite(narrow.values())).item<bool>()) return narrow;
  throw std::runtime_error(path.string() + " holds a number that is not finite in float32");
}

tg::Tensor load_integers(const std::filesystem::path& path, int64_t nodes) {
  const tg::Tensor x = tg::load_npy(path);
  if (tg::is_integer(x.dtype()) && x.shape() == tg::Shape{nodes}) return tg::cast(x, tg::kInt64);
  throw std::runtime_error(path.string() + " must hold an integer for each of " +
                           std::to_string(nodes) + " nodes, but is " + to_string(x.dtype()) +
                           to_string(x.shape()));
}

// `count` ones in each row. Row i and column j are of one class if i and j agree modulo `classes`,
// and a one is put in the row's own class with probability `loyalty`, or else anywhere.
tg::SparseTensor random_ones(const tg::Shape& shape, int64_t count, int64_t classes,
                             double loyalty) {
  const tg::Tensor rows = tg::repeat_interleave(tg::arange(shape[0]), count);
  const tg::Tensor anywhere = tg::randint(shape[1], rows.shape());
  const tg::Tensor in_class = anywhere - anywhere % classes + rows % classes;
  const tg::Tensor columns = tg::where(tg::rand(rows.shape()) < loyalty, in_class, anywhere);
  return tg::sign(tg::sparse_coo(tg::stack({rows, columns}), tg::ones(rows.shape()), shape));
}

}  // namespace

Graph load_graph(const std::filesystem::path& folder) {
  Graph graph{load_matrix(folder / "adjacency.mtx"), load_matrix(folder / "features.mtx"), {}, {}};
  const int64_t nodes = graph.features.size(0);
  if (graph.adjacency.shape() != tg::Shape{nodes, nodes}) {
    throw std::runtime_error("features.mtx has " + std::to_string(nodes) +
                             " rows, but adjacency.mtx has shape " +
                             to_string(graph.adjacency.shape()));
  }
  graph.labels = load_integers(folder / "labels.npy", nodes);
  graph.split = load_integers(folder / "split.npy", nodes);
  if (tg::any(graph.adjacency.values() < 0).item<bool>()) {
    throw std::runtime_error("adjacency.mtx has an edge of negative weight");
  }
  const tg::Tensor used =
      tg::logical_and(graph.split >= 0, graph.split <= static_cast<int>(Graph::kTest));
  const tg::Tensor bad = tg::nonzero(tg::logical_and(used, graph.labels < 0));
  if (bad.numel() > 0) {
    throw std::runtime_error("labels.npy has a negative label for node " +
                             std::to_string(bad.to_vector<int64_t>()[0]) +
                             ", which split.npy uses");
  }
  for (const int split : {Graph::kTraining, Graph::kTest}) {
    if (tg::any(graph.split == split).item<bool>()) continue;
    throw std::runtime_error("split.npy marks no node as " + std::to_string(split) +
                             "; 0 is training, 1 validation and 2 test");
  }
  return graph;
}

Graph generated_graph() {
  constexpr int64_t kNodes = 2000;
  constexpr int64_t kClasses = 5;
  const tg::GeneratorGuard own_stream{tg::Generator(1)};
  const tg::SparseTensor cited = random_ones({kNodes, kNodes}, 2, kClasses, 0.8);
  const tg::Tensor node = tg::arange(kNodes);
  return {tg::sign(cited + tg::transpose(cited, 0, 1)),
          random_ones({kNodes, 500}, 20, kClasses, 0.25), node % kClasses,
          tg::cast(node >= 100, tg::kInt64) + (node >= 600)};
}

}  // namespace examples
