// Ops that take or find positions.
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {

namespace {

void add_subscript_samples(SampleTable& table) {
  add(table, "index", [](Maker& m) -> Samples {
    return {{m.any({3, 4}), List{kAll, Slice({}, 0, -2)}},
            {m.any({2, 3, 2}), List{m.indices({3}, 2), {}, kEllipsis, -1}},
            {m.any({2, 3}), List{m.indices({2, 1}, 2), m.indices({2}, 3)}},
            {m.any({2, 3, 2}), List{m.flags({2, 3})}}};
  });
  add(table, "index_put", [](Maker& m) -> Samples {
    return {{m.any({3, 2}), List{m.indices({5}, 3)}, m.any({5, 2})},
            {m.any({2, 3}), List{m.indices({4}, 2), m.indices({4}, 3)}, m.any({4}), true},
            {m.any({2, 3}), List{kAll, 0}, m.any({1})},
            {m.any({2, 3}), List{m.flags({2})}, m.any({})}};
  });
  add(table, "index_copy", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), 1, m.indices({4}, 3), m.any({2, 4})}};
  });
  add(table, "index_fill", [](Maker& m) -> Samples {
    return {{m.any({3, 2}), 0, m.indices({3}, 3), m.any({})},
            {m.any({3}), 0, m.indices({1}, 3), 0.5}};
  });
  add(table, "masked_fill", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), m.flags({3}), m.any({})}};
  });
  add(table, "masked_select", [](Maker& m) -> Samples { return {{m.any({2, 3}), m.flags({3})}}; });
  add(table, "take_along_dim", [](Maker& m) -> Samples {
    return {{m.any({2, 3}), m.indices({1, 4}, 3), 1}, {m.any({2, 2}), m.indices({3}, 4)}};
  });
  add(table, "put_along_dim", [](Maker& m) -> Samples {
    return {{m.any({3, 2}), 0, m.indices({4, 2}, 3), m.any({4, 3})}};
  });
}

}  // namespace

void add_index_samples(SampleTable& table) {
  add_subscript_samples(table);
  add(table, "checked_index", [](Maker& m) -> Samples { return {{m.indices({2, 3}, 4), 4}}; });
  add(table, "index_select", [](Maker& m) -> Samples {
    return {{m.any({3, 2}), 0, m.indices({5}, 3)},
            {m.strided({2, 3, 2}), -2, m.indices({4}, 3)},
            {m.any({3}), 0, m.indices({0}, 3)},
            {m.any({}), 0, m.indices({}, 1)}};
  });
  add(table, "index_select_adjoint", [](Maker& m) -> Samples {
    return {{m.any({2, 5, 2}), 1, m.indices({5}, 3), 4}};
  });
  add(table, "gather", [](Maker& m) -> Samples {
    return {{m.any({3, 2}), 0, m.indices({4, 2}, 3)},
            {m.strided({3, 3, 2}), 1, m.indices({2, 4, 1}, 3)},
            {m.any({}), 0, m.indices({}, 1)}};
  });
  add(table, "gather_adjoint", [](Maker& m) -> Samples {
    return {{m.any({2, 3, 2}), 1, m.indices({2, 3, 2}, 2), 3}};
  });
  add(table, "index_add", [](Maker& m) -> Samples {
    return {{m.any({3, 2}), 0, m.indices({5}, 3), m.any({5, 2})},
            {m.any({2, 3}), 1, m.indices({2}, 3), m.any({2, 2}), -0.5}};
  });
  add(table, "embedding", [](Maker& m) -> Samples {
    return {{m.indices({2, 3}, 4), m.any({4, 2})}};
  });
  add(table, "repeat_interleave", [](Maker& m) -> Samples {
    return {{m.any({2, 2}), 2}, {m.any({2, 3}), 3, 0}, {m.any({2, 4}), m.indices({4}, 3), -1}};
  });
  add(table, "bincount", [](Maker& m) -> Samples {
    return {{m.indices({6}, 4)}, {m.indices({6}, 3), m.any({6}), 5}};
  });
  add(table, "nonzero", [](Maker& m) -> Samples { return {{m.with_zeros({2, 3}, {1, 4})}}; });

  add(table, "argmax argmin max min median", [](Maker& m) -> Samples {
    return {{m.any({2, 3})}, {m.strided({2, 3}), 0}, {m.any({2, 3, 2}), 1, true}, {m.any({}), 0}};
  });
  add(table, "argsort sort", [](Maker& m) -> Samples {
    return {{m.any({2, 4})}, {m.strided({3, 2}), 0, true}, {m.any({})}, {m.any({2, 0})}};
  });
  add(table, "topk", [](Maker& m) -> Samples {
    return {{m.any({2, 4}), 2}, {m.any({3, 2}), 1, 0, false}};
  });
  add(table, "searchsorted", [](Maker& m) -> Samples {
    return {{m.values({3}, {-1, 0, 1}), m.any({2, 2}), true}};
  });
  add(table, "unique", [](Maker& m) -> Samples {
    return {{m.indices({2, 4}, 3), true, true, true}, {m.indices({2, 6}, 2), true, true, true, 1}};
  });
  add(table, "kthvalue", [](Maker& m) -> Samples {
    return {{m.any({2, 4}), 2}, {m.any({3, 2}), 3, 0, true}};
  });
}

}  // namespace twingrad::detail
