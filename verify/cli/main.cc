#include <unistd.h>

#include <iostream>

#include "twingrad/verify/cli/commands.h"

int main(int argc, char** argv) {
  return twingrad::cli::run({argv + 1, argv + argc},
                            {std::cout, std::cerr, isatty(STDERR_FILENO) != 0});
}
