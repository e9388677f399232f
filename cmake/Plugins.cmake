# The headers that plugins are built against, and the package that finds them.
include(GNUInstallDirs)
file(GLOB plugin_headers RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
  core/plugin.h core/schema/*.h core/tensor/*.h core/order/*.h core/graph/op_graph.h
  core/graph/value.h core/base/host_device.h core/base/status.h core/base/task.h
  core/memory/budget.h core/memory/heap_account.h
  core/storage/data_access.h core/storage/file.h core/storage/index_store.h core/storage/io_pool.h
  core/storage/kept_file.h core/storage/storage.h common/mutex.h
  common/unique_fd.h core/cuda/device.h core/cuda/kernel.h core/cuda/kernel_log.cuh
  core/cuda/launch.cuh core/cuda/tile.h core/cuda/wide_copy.cuh
  ops/axes.h ops/grid.h ops/framework/cancellation.h ops/framework/job_operator.h
  ops/framework/per_item.h ops/framework/work.h)
set(folder ${CMAKE_INSTALL_INCLUDEDIR}/feedline/engine)

# They are C++ classes, so a plugin fits only a daemon with the very same ones. They hold Abseil's
# classes too, so the interface also names the Abseil that its includer is compiled with.
set(digests "")
foreach(header IN LISTS plugin_headers)
  file(SHA256 ${PROJECT_SOURCE_DIR}/${header} digest)
  string(APPEND digests ${digest})
  cmake_path(GET header PARENT_PATH parent)
  install(FILES ${header} DESTINATION ${folder}/${parent} COMPONENT development)
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${plugin_headers})
string(SHA256 digest ${digests})
string(SUBSTRING ${digest} 0 12 digest)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(CONFIGURE OUTPUT ${generated}/core/plugin_interface.h CONTENT [[
#pragma once
#include <absl/base/config.h>
#define FEEDLINE_PLUGIN_QUOTE(text) #text
#define FEEDLINE_PLUGIN_QUOTE_VALUE(name) FEEDLINE_PLUGIN_QUOTE(name)
#define FEEDLINE_PLUGIN_INTERFACE "Feedline @PROJECT_VERSION@, headers @digest@, Abseil " FEEDLINE_PLUGIN_QUOTE_VALUE(ABSL_LTS_RELEASE_VERSION)
]] @ONLY)
install(FILES ${generated}/core/plugin_interface.h DESTINATION ${folder}/core COMPONENT development)

add_library(feedline_plugin INTERFACE)
add_library(feedline::plugin ALIAS feedline_plugin)
set_target_properties(feedline_plugin PROPERTIES EXPORT_NAME plugin)
target_include_directories(feedline_plugin INTERFACE
  $<BUILD_INTERFACE:${generated}> $<INSTALL_INTERFACE:${folder}>)
target_compile_features(feedline_plugin INTERFACE cxx_std_20)
target_compile_definitions(feedline_plugin INTERFACE FEEDLINE_WITH_CUDA=$<BOOL:${FEEDLINE_WITH_CUDA}>)
target_link_libraries(feedline_plugin INTERFACE absl::inlined_vector absl::statusor absl::strings)

include(${CMAKE_CURRENT_LIST_DIR}/PluginKernels.cmake)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/PluginKernels.cmake
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/feedline COMPONENT development)
install(TARGETS feedline_plugin EXPORT plugin COMPONENT development)
install(EXPORT plugin NAMESPACE feedline:: DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/feedline
  COMPONENT development)
