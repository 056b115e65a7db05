// libFuzzer's entry points. TWINGRAD_FUZZ names the reader, which must take any bytes, or refuse
// them with an `Error`.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <map>
#include <string>

#include "twingrad/autograd/files.h"
#include "twingrad/program/program.h"
#include "twingrad/program/script.h"

namespace {

using Reader = void (*)(const std::string& bytes);

// The path of a file in memory.
std::string file_of(const std::string& bytes) {
  static const int file = memfd_create("input", 0);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  return "/proc/self/fd/" + std::to_string(file);
}

Reader chosen_reader() {
  const std::map<std::string, Reader> readers = {
      {"program",
       [](const std::string& bytes) {
         twingrad::detail::language::Script({"input", bytes});
       }},
      {"model", [](const std::string& bytes) { twingrad::load_program(file_of(bytes)); }},
      {"npy", [](const std::string& bytes) { twingrad::load_npy(file_of(bytes)); }},
      {"npz", [](const std::string& bytes) { twingrad::load_npz(file_of(bytes)); }},
      {"safetensors", [](const std::string& bytes) { twingrad::load_safetensors(file_of(bytes)); }},
      {"mtx", [](const std::string& bytes) { twingrad::load_mtx(file_of(bytes)); }}};
  const char* const name = std::getenv("TWINGRAD_FUZZ");
  return readers.at(name != nullptr ? name : "program");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Reader read = chosen_reader();
  try {
    read({data, data + size});
  } catch (const twingrad::Error& error) {
    if (error.code() == twingrad::ErrorCode::kInternal) throw;
  }
  return 0;
}
