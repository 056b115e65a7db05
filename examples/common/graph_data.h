#pragma once

#include <twingrad/twingrad.h>

#include <filesystem>

namespace examples {

namespace tg = twingrad;

/// Nodes to classify.
struct Graph {
  enum Split { kTraining, kValidation, kTest };

  tg::SparseTensor adjacency;  ///< float32 of [nodes, nodes].
  tg::SparseTensor features;   ///< float32 of [nodes, features].
  tg::Tensor labels;           ///< int64 of [nodes], from 0.
  tg::Tensor split;            ///< int64 of [nodes]: a `Split`, or any other number for none.
};

/// From adjacency.mtx, features.mtx, labels.npy and split.npy.
Graph load_graph(const std::filesystem::path& folder);

/// Like a citation graph: a node's neighbours and its words lean toward its class. Always the same.
Graph generated_graph();

}  // namespace examples
