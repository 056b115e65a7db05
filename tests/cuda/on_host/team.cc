// Processes exchange their arrays through files, in a folder whose path is the key.
#include <chrono>
#include <filesystem>
#include <fstream>
#include <list>
#include <thread>

#include "tests/support/temporary_folder.h"
#include "twingrad/core/fail.h"
#include "twingrad/core/transfer.h"
#include "twingrad/kernels/cuda/toolkit.h"
#include "twingrad/kernels/kernel.h"

namespace twingrad::detail::gpu::toolkit {
namespace {

class FileTeam final : public Team {
 public:
  FileTeam(std::string folder, int rank, int size)
      : folder_(std::move(folder)), rank_(rank), size_(size) {}

  void sum(const Array& x) const override {
    const std::vector<Array> all = exchange(x);
    for (int k = 1; k < size_; ++k)
      cpu_backend().find_kernel("add")->run({all[0], all[k]}, {all[0]}, kNoAttrs);
    transfer(all[0], x);
  }
  void broadcast(const Array& x, int root) const override { transfer(exchange(x)[root], x); }

 private:
  std::vector<Array> exchange(const Array& x) const {
    const auto path = [&, round = ++rounds_](int from, int to) {
      return text(folder_, "/", round, "-", from, "-", to);
    };
    const std::int64_t bytes = x.numel() * itemsize(x.dtype());
    for (int to = 0; to < size_; ++to) {
      const std::string partial = path(rank_, to) + ".partial";
      std::ofstream(partial, std::ios::binary)
          .write(transferred(x, Device::cpu()).data<char>(), bytes);
      std::filesystem::rename(partial, path(rank_, to));
    }
    std::vector<Array> all;
    for (int from = 0; from < size_; ++from) {
      while (!std::filesystem::exists(path(from, rank_)))
        std::this_thread::sleep_for(std::chrono::microseconds(100));
      all.push_back(Array::empty(x.shape(), x.dtype()));
      std::ifstream(path(from, rank_), std::ios::binary).read(all.back().data<char>(), bytes);
      std::filesystem::remove(path(from, rank_));
    }
    return all;
  }

  std::string folder_;
  int rank_;
  int size_;
  mutable int rounds_ = 0;
};

}  // namespace

std::string team_key() {
  static std::list<TemporaryFolder> folders;
  return folders.emplace_back().path();
}

std::unique_ptr<Team> join_team(const std::string& key, int rank, int size) {
  return std::make_unique<FileTeam>(key, rank, size);
}

}  // namespace twingrad::detail::gpu::toolkit
