// Loads a plugin that contains the library, and unloads it. No thread may be left in its code.
#include <dlfcn.h>

#include <chrono>
#include <filesystem>
#include <iostream>
#include <thread>

namespace {

long thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

}  // namespace

int main(int /*argc*/, char** argv) {
  for (int round = 0; round < 3; ++round) {
    void* const plugin = dlopen(argv[1], RTLD_NOW);
    if (plugin == nullptr) {
      std::cerr << dlerror() << "\n";
      return 1;
    }
    // The C library keeps a plugin for as long as a thread has thread-local objects in it.
    std::thread(reinterpret_cast<long (*)()>(dlsym(plugin, "compute"))).join();
    dlclose(plugin);
    if (dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) != nullptr) {
      std::cerr << "the plugin stayed loaded\n";
      return 1;
    }
  }
  // A thread that has been joined may be listed a little longer.
  for (int wait = 0; wait < 500 && thread_count() > 1; ++wait)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  std::cout << thread_count() - 1 << " threads are left\n";
  return thread_count() == 1 ? 0 : 1;
}
