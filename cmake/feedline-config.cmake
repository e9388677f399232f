# find_package(feedline) gives feedline::client and, if Abseil is installed, feedline::plugin.
include(${CMAKE_CURRENT_LIST_DIR}/client.cmake)
find_package(absl QUIET)
if(absl_FOUND)
  include(${CMAKE_CURRENT_LIST_DIR}/plugin.cmake)
  find_path(FP16_INCLUDE_DIR fp16/fp16.h)  # Feedline's headers include it.
  if(FP16_INCLUDE_DIR)
    target_include_directories(feedline::plugin SYSTEM INTERFACE ${FP16_INCLUDE_DIR})
  endif()
  include(${CMAKE_CURRENT_LIST_DIR}/PluginKernels.cmake)
endif()
