# Compiler settings for every target.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(FEEDLINE_VERSION="${PROJECT_VERSION}")
# Without contraction, float results are the same on every instruction set.
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-ffp-contract=off;-fno-math-errno>")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 raises these inside std::string, std::optional and absl::InlinedVector.
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict;-Wno-maybe-uninitialized>")
endif()

# Highway's kernels are built for AVX-512, AVX2 and SSSE3 and chosen at run time, or for NEON.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64" AND FEEDLINE_SANITIZE STREQUAL "thread")
  # The kernels share their data with other threads alike on every instruction set.
  set(FEEDLINE_SIMD_OPTIONS -mssse3 -DHWY_COMPILE_ONLY_STATIC)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  # Each release of Highway adds targets, so this names those that stay, with its two fallbacks.
  set(FEEDLINE_SIMD_OPTIONS -mssse3
    "-DHWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSSE3|HWY_EMU128|HWY_SCALAR))")
else()
  set(FEEDLINE_SIMD_OPTIONS -DHWY_COMPILE_ONLY_STATIC)
endif()

if(FEEDLINE_SANITIZE)
  # Instrumented code takes half as long again to compile with -O1.
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS")
  string(APPEND CMAKE_CXX_FLAGS
    " -fsanitize=${FEEDLINE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer")
endif()
