// Chooses how many rows make a tile, and places the tile's buffers in scratch memory.
#include <algorithm>

#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/core/runtime/allocator.h"
#include "twingrad/kernels/cpu/fused/tile_program.h"

namespace twingrad::detail::cpu {
namespace {

// All the buffers of a tile should fit in L1. If there are many, a floor under the size of each
// keeps the calls few: the last results are then still in L1, and the others in L2.
constexpr std::int64_t kBytesInL1 = 20 << 10;
constexpr std::int64_t kSmallestBuffer = 2 << 10;
constexpr std::int64_t kLargestBuffer = 4 << 10;
// A product or an expression on lines takes long to start, and loses little in L2. So a tile with
// those is taller, as far as it stays there, and anyway so far that a usual call has work to do.
constexpr std::int64_t kTallTile = 96;
constexpr std::int64_t kBytesInL2 = 384 << 10;
constexpr std::int64_t kBytesPerCall = 16 << 10;
// Whole SIMD packs, whatever the width; and whole blocks of registers in those calls.
constexpr std::int64_t kRowsInPacks = 16;
constexpr std::int64_t kRowsInBlocks = 12;
// A product may read this far beyond a buffer.
constexpr std::int64_t kWidestPack = 64;

std::int64_t place_all(TileProgram& program, Register::Kind kind, std::int64_t rows) {
  std::int64_t end = 0;
  for (Register& r : program.registers) {
    if (r.kind == kind) r.offset = std::exchange(end, end + aligned_size(r.bytes(rows)));
  }
  return end;
}

// Gives each tile register the buffer of its size that was freed last. Returns the bytes of all.
std::int64_t place_tiles(TileProgram& program, std::int64_t rows) {
  std::vector<std::size_t> last_use(program.registers.size());
  for (std::size_t i = 0; i < program.body.size(); ++i) {
    for (const RegisterId id : program.body[i].reads) last_use[id] = i;
    for (const RegisterId id : program.body[i].writes) last_use[id] = i;
  }
  std::vector<bool> is_placed(program.registers.size());
  HashMap<std::int64_t, std::vector<std::int64_t>> freed;
  std::int64_t end = place_all(program, Register::kOwnTile, rows);
  for (std::size_t i = 0; i < program.body.size(); ++i) {
    const auto free_the_dead = [&](const auto& ids) {
      for (const RegisterId id : ids) {
        const Register& r = program.registers[id];
        if (r.kind != Register::kTile || last_use[id] != i) continue;
        freed[r.bytes(rows)].push_back(r.offset);
        last_use[id] = program.body.size();
      }
    };
    const Instruction& instruction = program.body[i];
    if (instruction.works_in_place) free_the_dead(instruction.reads);
    for (const RegisterId id : instruction.writes) {
      Register& r = program.registers[id];
      if (r.kind != Register::kTile || is_placed[id]) continue;
      is_placed[id] = true;
      std::vector<std::int64_t>& offsets = freed[r.bytes(rows)];
      if (offsets.empty()) offsets.push_back(std::exchange(end, end + aligned_size(r.bytes(rows))));
      r.offset = offsets.back();
      offsets.pop_back();
    }
    free_the_dead(instruction.reads);
    free_the_dead(instruction.writes);
  }
  return end;
}

// The mean, over the instructions, of the widest row that each one writes or else reads.
std::int64_t usual_row_bytes(const TileProgram& program) {
  std::int64_t total = 0;
  for (const Instruction& instruction : program.body) {
    std::int64_t widest = 0;
    for (const RegisterId id : instruction.writes)
      widest = std::max(widest, program.registers[id].row_bytes);
    for (const RegisterId id : instruction.reads)
      widest = widest > 0 ? widest : program.registers[id].row_bytes;
    total += widest;
  }
  return std::max<std::int64_t>(total / std::max<std::int64_t>(std::ssize(program.body), 1), 1);
}

std::int64_t tile_height(TileProgram& program) {
  constexpr std::int64_t kProbe = 64;
  std::int64_t widest = 1;
  std::int64_t row_bytes = place_tiles(program, kProbe) / kProbe;
  for (const Register& r : program.registers) {
    widest = std::max(widest, r.row_bytes);
    if (r.kind != Register::kTile && r.kind != Register::kOwnTile) row_bytes += r.row_bytes;
  }
  // A few wide rows, as when slices are joined, must not leave all the other calls one row each.
  const std::int64_t rows = std::max(std::clamp(kBytesInL1 / std::max(row_bytes, widest),
                                                kSmallestBuffer / widest, kLargestBuffer / widest),
                                     kSmallestBuffer / usual_row_bytes(program));
  if (program.has_costly_calls) {
    const std::int64_t tall =
        std::max(std::min(kBytesInL2 / std::max(row_bytes, widest), kTallTile),
                 std::min(kBytesPerCall / usual_row_bytes(program), 4 * kTallTile));
    const std::int64_t step = tall >= 4 * kRowsInBlocks ? 4 * kRowsInBlocks
                              : tall >= kRowsInBlocks   ? kRowsInBlocks
                                                        : 1;
    return std::max(tall / step, std::int64_t{1}) * step;
  }
  return rows < kRowsInPacks ? std::max(rows, std::int64_t{1}) : rows / kRowsInPacks * kRowsInPacks;
}

}  // namespace

Placement place_registers(TileProgram& program, std::int64_t rows) {
  const std::int64_t height = std::min(rows, tile_height(program));
  return {height, place_tiles(program, height) + kWidestPack,
          place_all(program, Register::kShared, height) + kWidestPack,
          place_all(program, Register::kPartial, height)};
}

}  // namespace twingrad::detail::cpu
