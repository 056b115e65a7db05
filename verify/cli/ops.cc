#include <ostream>

#include "absl/strings/str_join.h"
#include "twingrad/autograd/graph/batching.h"
#include "twingrad/program/functions.h"
#include "twingrad/verify/cli/commands.h"
#include "twingrad/verify/cli/json.h"
#include "twingrad/verify/cli/table.h"

namespace twingrad::cli {
namespace {

using detail::Op;
using Names = std::vector<std::string>;

// A row with no more than a function is defined from other ops, which is what a composite is.
Names paths_of(const Op& op) {
  Names paths;
  if (op.primitive.view != nullptr) paths.emplace_back("view");
  if (op.primitive.has_kernel()) paths.emplace_back("kernel");
  if (op.primitive.composite != nullptr || paths.empty()) paths.emplace_back("composite");
  if (op.primitive.backward != nullptr) paths.emplace_back("backward");
  if (!op.is_public()) paths.emplace_back("internal");
  return paths;
}

// A function that is defined from other ops is batched as those are.
const char* vmap_of(const Op& op) { return detail::may_loop(op) ? "loop" : ""; }

Names dtypes_of(const Op& op) {
  Names names;
  for (int i = 0; i < detail::kDTypeCount; ++i) {
    if (op.dtypes.contains(static_cast<DType>(i)))
      names.push_back(to_string(static_cast<DType>(i)));
  }
  return names;
}

// Each op takes all the dtypes of a kind, or none.
Names kinds_of(const Op& op) {
  Names kinds;
  for (const auto& [dtype, name] :
       {std::pair(kBool, "bool"), std::pair(kInt64, "int"), std::pair(kFloat32, "float"),
        std::pair(kComplex64, "complex")}) {
    if (op.dtypes.contains(dtype)) kinds.emplace_back(name);
  }
  return kinds;
}

constexpr const char* kReferenceHead = R"(# Ops

`twingrad ops --markdown` writes this page from the op table. The signatures are those of
[programs](programs.md) and of [Python](python.md). In C++, most of the arguments with a default go in an options
struct, and the headers say what each op means.

| Path | Means that the op |
|---|---|
| `kernel` | has a dedicated kernel |
| `composite` | is defined from other ops; with a kernel too, these are its twins |
| `backward` | has a rule of its own; otherwise its composite, if it has one, is differentiated |
| `view` | shares its input's storage |
| `tape` | works on the tape, and is no op |
| `query` | is [a function of the language](programs.md#the-language) that gives no tensor |
| `internal` | is a backward op or a building block. C++, Python and program files cannot call it |

Elementwise ops such as `sin` and `div` also take integers, and give floats; `div` with a `rounding_mode` gives integers.
"loop" marks the ops that `vmap` may run once for each sample. `sparse_solve` is one only where its matrix is mapped.

| Op | Paths | Dtypes | Sparse | Devices | `vmap` |
|---|---|---|---|---|---|
)";

ExitStatus ops(const Flags& flags, const Console& console) {
  if (!flags.operands().empty()) refuse("ops takes no operand, got ", flags.operands()[0]);
  if (flags.has("json") && flags.has("markdown")) refuse("give --json or --markdown, not both");
  std::string reference = kReferenceHead;
  Table table;
  table.add({"paths", "dtypes", "devices", "sparse", "vmap", "op"});
  Json listed = Json::array();
  for (const auto& [rows, kind] :
       {std::pair(detail::op_table(), ""), std::pair(detail::language::tape_functions(), "tape"),
        std::pair(detail::language::query_functions(), "query")}) {
    for (const Op& op : rows) {
      const std::string signature = text(op.name, "(", op.function.signature, ")");
      const Names paths = *kind == '\0' ? paths_of(op) : Names{kind};
      const Names devices = {"cpu", op.has(detail::kOnHost) ? "cuda-via-host" : "cuda"};
      const bool sparse = op.function.invoke_sparse.call != nullptr;
      table.add({absl::StrJoin(paths, ","), absl::StrJoin(kinds_of(op), ","),
                 absl::StrJoin(devices, ","), sparse ? "yes" : "", vmap_of(op), signature});
      reference += text("| `", signature, "` | ", absl::StrJoin(paths, ", "), " | ",
                        absl::StrJoin(kinds_of(op), ", "), " | ", sparse ? "yes" : "", " | ",
                        absl::StrJoin(devices, ", "), " | ", vmap_of(op), " |\n");
      listed.push_back({{"op", op.name},
                        {"signature", signature},
                        {"paths", paths},
                        {"dtypes", dtypes_of(op)},
                        {"devices", devices},
                        {"sparse", sparse},
                        {"vmap_loops", detail::may_loop(op)}});
    }
  }
  if (flags.has("json")) {
    console.out << json_text({{"ops", listed}});
  } else {
    console.out << (flags.has("markdown") ? reference : table.text());
  }
  return kSuccess;
}

}  // namespace

Command ops_command() {
  return {"ops",
          "",
          "Lists each op's signature, paths, dtypes and devices, and how it takes sparse tensors "
          "and vmap",
          {kJsonFlag, {"markdown", nullptr, "print the manual's page of ops"}},
          ops};
}

}  // namespace twingrad::cli
