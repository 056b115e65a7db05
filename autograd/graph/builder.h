// Turns the tensors that ops read and write into the values of a graph.
//
// A tensor is known by its array and its place on the tape, not by its handle: rules make new
// handles, and two variables may share an array. A write in place gives its storage a new value,
// from which later reads of any view take their elements.
#pragma once

#include <vector>

#include "twingrad/autograd/graph/equations.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail {

class GraphBuilder {
 public:
  /// For the fresh storage of a stand-in.
  void add_argument(const Tensor& x);
  void add_equation(const Op& op, const Attrs& attrs, Inputs inputs, const Tensors& outputs,
                    bool is_stopped, bool varies);
  /// Before the kernel of `op` writes over `target`.
  void add_write(const Op& op, Arrays inputs, const Array& target);
  /// For storage that the function made, whether or not an equation stands for it.
  void add_local(const Array& array);

  bool is_local(const Array& array) const {
    return storages_.contains(array.storage_id()) && !storages_.at(array.storage_id()).is_argument;
  }
  /// Whether the graph computes these elements; and whether they then vary.
  bool computes(const Array& array) const { return source_of(array) != kNoValue; }
  bool varies(const Array& array) const {
    return computes(array) && equations_.values[source_of(array)].varies;
  }
  bool is_captured(const Array& array) const;
  /// Whether some tensor still shows elements that vary.
  bool is_any_shown() const;

  void add_result(const Tensor& y) { equations_.results.push_back(value_of(y)); }
  /// Pruned.
  Equations finish();

 private:
  struct Storage {
    Array whole;
    bool is_argument = false;
    /// All its elements in a row, once the function has written to it.
    ValueId written = kNoValue;
  };
  struct Known {
    Array array;
    std::uint32_t version;
    /// The first is the one that was computed.
    std::vector<std::pair<Edge, ValueId>> places;
  };

  const Known* find(const Array& array) const;
  ValueId source_of(const Array& array) const;
  ValueId value_of(const Tensor& x);
  ValueId define(const Tensor& x, bool varies, bool is_captured);
  bool any_is(bool GraphValue::*mark, const ValueIds& ids) const;
  ValueId add_constant(const Tensor& x);
  ValueId emit(const Op& op, Attrs attrs, ValueIds inputs, DType dtype);
  ValueId select(ValueId row, const std::vector<std::int64_t>& positions, Device device);

  Equations equations_;
  HashMap<const void*, Storage> storages_;
  HashMap<const void*, Known> known_;
  /// The constants that are local, and so may yet be written over, by their storage.
  HashMap<const void*, std::vector<ValueId>> local_constants_;
};

}  // namespace twingrad::detail
