file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
if(FEEDLINE_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "/cuda/device_absent\\.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "/cuda/(device|shareable)\\.cc$")
endif()

# Its CUDA calls stay unresolved: a program links the real runtime, or a test the emulator.
add_library(feedline_core STATIC ${sources})
merge_by_folder(feedline_core)
parse_once(feedline_core ${COMMON_HEADERS} <spdlog/spdlog.h>)
set_property(SOURCE storage/copy_simd.cc PROPERTY COMPILE_OPTIONS ${FEEDLINE_SIMD_OPTIONS})
target_include_directories(feedline_core SYSTEM
  PUBLIC ${FP16_INCLUDE_DIR} PRIVATE ${RANDOM123_INCLUDE_DIR})
target_link_libraries(feedline_core PUBLIC
  absl::flat_hash_map absl::inlined_vector absl::statusor absl::str_format absl::synchronization
  spdlog::spdlog PkgConfig::HWY PkgConfig::ISAL PkgConfig::XXHASH Threads::Threads
  ${UTF8PROC_LIBRARY} $<TARGET_NAME_IF_EXISTS:feedline_cuda_headers>)
