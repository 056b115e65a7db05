// Factories, and ops that rearrange elements.
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

void add_creation_samples(SampleTable& table) {
  add(table, "transfer clone contiguous zeros_like ones_like rand_like randn_like",
      [](Maker& m) -> Samples {
        return {{m.strided({2, 3})}};
      });
  add(table, "cast", [](Maker& m) -> Samples {
    return {{m.any({3}), "float64"}, {m.any({3}), "complex128"}, {m.any({3}), "int64"}};
  });
  add(table, "anchor", [](Maker& m) -> Samples { return {{m.any({3}), m.any({3})}}; });
  add(table, "tensor", [](Maker& m) -> Samples { return {{List{1, 2.5}, to_string(m.dtype())}}; });
  add(table, "full_like", [](Maker& m) -> Samples { return {{m.any({3}), 2.5}}; });
  add(table, "full", [](Maker& m) -> Samples { return {{List{2, 3}, 2.5, to_string(m.dtype())}}; });
  add(table, "zeros ones rand randn", [](Maker& m) -> Samples {
    return {{List{2, 3}, to_string(m.dtype())}};
  });
  add(table, "iota arange eye randperm", [](Maker& /*m*/) -> Samples { return {{4}, {0}}; });
  add(table, "linspace", [](Maker& m) -> Samples { return {{-1, 2, 5, to_string(m.dtype())}}; });
  add(table, "randint", [](Maker& /*m*/) -> Samples { return {{-3, 9, List{2, 3}}}; });
}

}  // namespace

void add_shape_samples(SampleTable& table) {
  add_creation_samples(table);
  add(table, "reshape", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), List{3, -1}}, {m.strided({2, 3}), List{6}}, {m.any({1}), List{}}};
  });
  add(table, "permute", [](Maker& m) -> Samples { return {{m.any({2, 3, 2}), List{1, -1, 0}}}; });
  add(table, "transpose", [](Maker& m) -> Samples {
    return {{m.any({2, 3, 2}), 0, -2}, {m.any({}), 0, -1}};
  });
  add(table, "broadcast_to", [](Maker& m) -> Samples { return {{m.any({3, 1}), List{2, -1, 2}}}; });
  add(table, "slice", [](Maker& m) -> Samples {
    return {{m.any({2, 5}), 1, 1, 100, 2}, {m.strided({3, 2}), 0, -2, -1}, {m.any({3}), 0, 2, 1}};
  });
  add(table, "unslice", [](Maker& m) -> Samples { return {{m.any({2, 2}), 1, 1, 4}}; });
  add(table, "cat", [](Maker& m) -> Samples {
    return {{List{m.any({2, 1}), m.any({2, 0}), m.strided({2, 3})}, -1}, {List{m.any({2})}}};
  });
  add(table, "stack", [](Maker& m) -> Samples {
    return {{List{m.any({2, 3}), m.any({2, 3})}, -1}, {List{m.any({}), m.any({})}}};
  });
  add(table, "squeeze", [](Maker& m) -> Samples {
    return {{m.any({1, 3, 1})}, {m.any({1, 3, 1}), List{1, 2}}};
  });
  add(table, "unsqueeze", [](Maker& m) -> Samples { return {{m.any({}), 0}, {m.any({3}), -1}}; });
  add(table, "flatten", [](Maker& m) -> Samples {
    return {{m.any({})}, {m.strided({2, 3, 2}), 1}};
  });
  add(table, "narrow", [](Maker& m) -> Samples { return {{m.any({2, 4}), 1, -3, 2}}; });
  add(table, "select", [](Maker& m) -> Samples { return {{m.any({2, 4}), 1, -1}}; });
  add(table, "split", [](Maker& m) -> Samples {
    return {{m.any({5}), 2}, {m.any({2, 4}), List{1, 0, 3}, 1}};
  });
  add(table, "flip", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), List{0, 1}}, {m.any({0}), 0}};
  });
  add(table, "roll", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), 2}, {m.any({2, 3}), List{-1, 7}, List{0, 1}}};
  });
  add(table, "pad", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), List{1, 2, 0, 1}, "constant", 0.5},
            {m.any({3}), List{2, 1}, "reflect"},
            {m.any({4}), List{-1, 2}}};
  });
  add(table, "tril triu", [](Maker& m) -> Samples {
    return {{m.any({3, 3})}, {m.any({2, 2, 3}), 1}};
  });
  add(table, "diagonal", [](Maker& m) -> Samples {
    return {{m.any({3, 3})}, {m.any({2, 2, 3}), -1, 2, 0}, {m.any({2, 2}), 5}};
  });
  add(table, "tile", [](Maker& m) -> Samples { return {{m.any({2, 2}), List{2, 1, 2}}}; });
  add(table, "unbind", [](Maker& m) -> Samples { return {{m.any({2, 3}), 1}}; });
  add(table, "chunk", [](Maker& m) -> Samples { return {{m.any({5}), 2}}; });
  add(table, "movedim", [](Maker& m) -> Samples {
    return {{m.any({2, 3, 2}), List{0, 1}, List{-1, 0}}};
  });
  add(table, "meshgrid", [](Maker& m) -> Samples { return {{List{m.any({2}), m.any({3})}}}; });
  add(table, "diag", [](Maker& m) -> Samples { return {{m.any({2}), 1}, {m.any({2, 3})}}; });
  add(table, "diag_embed", [](Maker& m) -> Samples {
    return {{m.any({2, 2})}, {m.any({2}), -1, 1, 0}};
  });
}

}  // namespace twingrad::detail
