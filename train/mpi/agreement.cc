#include "twingrad/train/mpi/agreement.h"

#include <algorithm>
#include <cstdint>
#include <exception>

#include "twingrad/core/fail.h"

namespace twingrad::detail {
namespace {

struct Summary {
  std::uint64_t hash = 0;
  double weight = 0;
  /// An `ErrorCode`, or -1.
  std::int64_t error = -1;
};

// FNV-1a. The hashes of the standard library and of Abseil may differ between processes.
std::uint64_t hash_of(const std::string& content) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char c : content) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return hash;
}

// The line of `lines` that starts at `start`.
std::string line_at(const std::string& lines, std::size_t start) {
  return start < lines.size() ? lines.substr(start, lines.find('\n', start) - start)
                              : "nothing more";
}

[[noreturn]] void fail_to_agree(const std::string& first, int rank, const std::string& other) {
  const auto differs = std::mismatch(first.begin(), first.end(), other.begin(), other.end()).first;
  const std::size_t start = std::string_view(first.begin(), differs).rfind('\n') + 1;
  fail(ErrorCode::kShape, "the ranks disagree: rank 0 has ", line_at(first, start), ", but rank ",
       rank, " has ", line_at(other, start));
}

void require_running(MPI_Comm comm) {
  int started = 0;
  int ended = 0;
  require_success(MPI_Initialized(&started));
  require_success(MPI_Finalized(&ended));
  if (started == 0 || ended != 0) {
    fail(ErrorCode::kInvalidArgument, "it must be called between MPI_Init and MPI_Finalize");
  }
  if (comm == MPI_COMM_NULL) fail(ErrorCode::kInvalidArgument, "the communicator is null");
  int joins_two_groups = 0;
  require_success(MPI_Comm_test_inter(comm, &joins_two_groups));
  if (joins_two_groups != 0) {
    fail(ErrorCode::kInvalidArgument,
         "got an intercommunicator; make one group of it with MPI_Intercomm_merge");
  }
}

}  // namespace

void require_success(int status) {
  if (status == MPI_SUCCESS) return;
  char message[MPI_MAX_ERROR_STRING] = {};
  int length = 0;
  MPI_Error_string(status, message, &length);
  fail(ErrorCode::kDevice, "MPI failed: ", std::string_view(message, length));
}

std::string text_of_rank(int root, std::string own, MPI_Comm comm) {
  auto length = static_cast<int>(own.size());
  require_success(MPI_Bcast(&length, 1, MPI_INT, root, comm));
  own.resize(length);
  require_success(MPI_Bcast(own.data(), length, MPI_CHAR, root, comm));
  return own;
}

double agree(MPI_Comm comm, const std::function<Proposal()>& prepare) {
  require_running(comm);
  Summary own;
  std::string words = text("a call to ", current_call, "\n");  // Or the message of an error.
  try {
    const Proposal proposal = prepare();
    for (const std::string& term : proposal.terms) words += text(term, "\n");
    own = {hash_of(words), proposal.weight};
  } catch (const std::exception& error) {
    const auto* const known = dynamic_cast<const Error*>(&error);
    own.error = static_cast<int>(known != nullptr ? known->code() : ErrorCode::kOutOfMemory);
    words = error.what();
    if (const std::string call = attributed(""); words.starts_with(call))
      words.erase(0, call.size());
  }
  int size = 0;
  require_success(MPI_Comm_size(comm, &size));
  std::vector<Summary> all(size);
  require_success(
      MPI_Allgather(&own, sizeof(own), MPI_BYTE, all.data(), sizeof(own), MPI_BYTE, comm));

  for (int rank = 0; rank < size; ++rank) {
    if (all[rank].error < 0) continue;
    fail(static_cast<ErrorCode>(all[rank].error), "on rank ", rank, ": ",
         text_of_rank(rank, words, comm));
  }
  double total = 0;
  for (int rank = 0; rank < size; ++rank) {
    if (all[rank].hash != all[0].hash) {
      const std::string first = text_of_rank(0, words, comm);
      fail_to_agree(first, rank, text_of_rank(rank, words, comm));
    }
    total += all[rank].weight;
  }
  return total;
}

}  // namespace twingrad::detail
