# The PTX interpreter. Its interface is counters.h, fault.h, launch.h, memory.h, module.h and
# tensor_map.h, included as "ptx/launch.h".
#
#   decode/        turns the text of a kernel into a Program
#   instructions/  gives each instruction its handler
#   execute/       runs a Program: scheduling, memory and the checks
add_library(kimi_ptx STATIC
  fault.cc launch.cc memory.cc module.cc program.cc storage.cc
  decode/builder.cc decode/decoder.cc decode/lexer.cc decode/passes.cc decode/statement.cc
  decode/syntax.cc
  execute/access.cc execute/async_copies.cc execute/async_operations.cc execute/barriers.cc
  execute/block.cc execute/global_memory.cc execute/global_races.cc execute/mbarriers.cc
  execute/ordering.cc execute/products.cc execute/profile.cc execute/scheduler.cc
  execute/shared_memory.cc execute/shared_proxy.cc execute/warpgroups.cc
  instructions/addressing.cc instructions/async_copy.cc instructions/atomic.cc instructions/bits.cc
  instructions/bulk_copy.cc instructions/collective.cc instructions/comparison.cc
  instructions/control.cc
  instructions/conversion.cc instructions/float.cc instructions/float_steps.cc
  instructions/instructions.cc instructions/integer.cc instructions/load_store.cc
  instructions/matrix.cc instructions/mbarrier.cc instructions/move.cc instructions/operation.cc
  instructions/system_calls.cc instructions/wgmma.cc)
target_include_directories(kimi_ptx PUBLIC ${CMAKE_CURRENT_SOURCE_DIR}/..)
# Handlers must round exactly as they are written, and their loops over lanes must vectorise.
target_compile_options(kimi_ptx PRIVATE -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math)
