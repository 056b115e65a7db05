// Collects the tensors and submodules that a module lists, with their names.
#pragma once

#include <string>
#include <vector>

#include "twingrad/train/module.h"

namespace twingrad::detail {

/// All that a module and the modules in it list.
struct MemberList {
  struct Entry {
    std::string name;
    Tensor* tensor;
    bool is_parameter;
  };
  struct Own {
    std::string name;
    Tensor* tensor;
    Module* module;
  };

  // Listing changes nothing, so the cast is safe.
  explicit MemberList(const Module& root) : modules{const_cast<Module*>(&root)} {
    Members members(*this);
    modules[0]->list(members);
  }

  void add(const std::string& name, Tensor& tensor, bool is_parameter) {
    if (!tensor.defined()) return;
    tensors.push_back({prefix + name, &tensor, is_parameter});
    if (prefix.empty()) own.push_back({name, &tensor, nullptr});
  }

  std::string prefix;
  std::vector<Entry> tensors;
  std::vector<Module*> modules;
  /// What the root itself lists, in order: a tensor or a module for each name.
  std::vector<Own> own;
};

}  // namespace twingrad::detail
