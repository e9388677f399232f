file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(feedline_server OBJECT ${sources})
merge_by_folder(feedline_server)
parse_once(feedline_server ${COMMON_HEADERS} <spdlog/spdlog.h> <feedline/v1/service.grpc.pb.h>)
target_link_libraries(feedline_server PUBLIC
  feedline_core feedline_proto feedline::plugin ${GRPC_REFLECTION_LIBRARY} CLI11::CLI11
  nlohmann_json::nlohmann_json yaml-cpp PkgConfig::SERVICE)
# Plugins call the daemon's own code.
target_link_options(feedline_server INTERFACE "LINKER:--export-dynamic-symbol=*8feedline6engine*")

# With CUDA but no nvcc, only the tests' emulated daemon can be linked.
if(FEEDLINE_WITH_CUDA AND NOT TARGET feedline_kernels)
  return()
endif()
add_executable(feedlined)
target_link_libraries(feedlined PRIVATE feedline_server feedline_ops)
set_target_properties(feedlined PROPERTIES LINKER_LANGUAGE CXX)
if(FEEDLINE_WITH_CUDA)
  target_link_libraries(feedlined PRIVATE feedline_core feedline_kernels)
  cmake_path(GET NVJPEG_LIBRARY PARENT_PATH nvjpeg_folder)
  set_target_properties(feedlined PROPERTIES BUILD_RPATH ${nvjpeg_folder})
endif()
