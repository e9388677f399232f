# One library stands in for the runtime, the driver (by its name) and nvJPEG (by a link to it).
set(folder ${PROJECT_BINARY_DIR}/emulator)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(cuda_emulator SHARED ${sources})
set_target_properties(cuda_emulator PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(cuda_emulator PRIVATE ${PROJECT_SOURCE_DIR}/client/cpp/include)
target_link_libraries(cuda_emulator PUBLIC feedline_cuda_headers PRIVATE JPEG::JPEG)
# ASan's dlopen honours DT_RPATH, but not DT_RUNPATH.
target_link_options(cuda_emulator INTERFACE LINKER:--disable-new-dtags)
add_custom_command(TARGET cuda_emulator POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcuda.so.1 ${folder}/libnvjpeg.so.13)

# The product's own kernels, unchanged.
set_source_files_properties(${FEEDLINE_KERNELS} PROPERTIES LANGUAGE CXX)
add_library(emulated_kernels STATIC ${FEEDLINE_KERNELS})
target_compile_options(emulated_kernels PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h)
target_link_libraries(emulated_kernels PUBLIC cuda_emulator)

add_executable(feedlined-emulated)
target_link_libraries(feedlined-emulated PRIVATE
  feedline_server feedline_ops feedline_core emulated_kernels)
set_target_properties(feedlined-emulated PROPERTIES
  LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${folder})
