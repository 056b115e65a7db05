# The mutation test of docs/verifier.md.

add_library(twingrad_mutants STATIC)
twingrad_sources(twingrad_mutants SOURCES growth.cc mutants.cc)
twingrad_configure(twingrad_mutants)
set_target_properties(twingrad_mutants PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(twingrad_mutants PUBLIC twingrad::twingrad absl::function_ref)

twingrad_executable(twingrad_mutation main.cc)
target_link_libraries(twingrad_mutation PRIVATE twingrad_mutants absl::flags_parse Threads::Threads)
# Sanitized, one large case would take minutes.
add_test(NAME mutation_sample
         COMMAND twingrad_mutation
                 "$<IF:$<CONFIG:Release>,--small=0.2;--medium=0.03;--large=0.001,--small=0.03;--medium=0;--large=0>"
         COMMAND_EXPAND_LISTS)
set_tests_properties(mutation_sample PROPERTIES LABELS thorough PROCESSORS 2)

if(CMAKE_BUILD_TYPE STREQUAL "Release")
  add_library(twingrad_mutants_module MODULE c_interface.cc)
  twingrad_configure(twingrad_mutants_module)
  target_link_libraries(twingrad_mutants_module PRIVATE twingrad_mutants)
endif()
