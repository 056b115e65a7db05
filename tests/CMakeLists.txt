find_package(GTest CONFIG REQUIRED)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cc)
twingrad_executable(twingrad_tests ${test_sources})
target_include_directories(twingrad_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(twingrad_tests PRIVATE twingrad_cli GTest::gmock absl::flat_hash_map
                                             Eigen3::Eigen hwy::hwy Threads::Threads)

# The tests spend their time in the library, so their own code is built for a quick compile.
target_compile_options(twingrad_tests PRIVATE -O0)

include(GoogleTest)
gtest_discover_tests(twingrad_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

# The kernels again on each narrower SIMD target; see main.cc.
foreach(target IN ITEMS AVX2 SSE4 Scalar)
  add_test(NAME kernels_on_${target} COMMAND twingrad_tests --simd=${target}
                                             --gtest_filter=*Kernel*:*OpSweep*)
  set_tests_properties(kernels_on_${target} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

if(TWINGRAD_BUILD_EXAMPLES)
  add_test(NAME example_tour COMMAND tour)
  set_tests_properties(example_tour PROPERTIES PASS_REGULAR_EXPRESSION
                       "gradcheck: pass.*relative L2 error: [0-9.]+e-0[3-9]\n$")
  add_test(NAME example_force_field COMMAND force_field --steps 500)
  set_tests_properties(example_force_field PROPERTIES PASS_REGULAR_EXPRESSION
                       "force error: 0\\.[0-2][0-9]+\n$")
  add_test(NAME example_conductivity COMMAND conductivity)
  set_tests_properties(example_conductivity PROPERTIES PASS_REGULAR_EXPRESSION
                       "conductivity error: 0\\.00[0-9]+\n$")
  foreach(path IN ITEMS kernel composite)
    add_test(NAME example_fashion_mnist_${path} COMMAND fashion_mnist --backward ${path})
    set_tests_properties(
      example_fashion_mnist_${path}
      PROPERTIES PASS_REGULAR_EXPRESSION "test accuracy: 0.(8[6-9]|9[0-9])[0-9]\n$"
                 SKIP_REGULAR_EXPRESSION "is not a folder")
  endforeach()
endif()
