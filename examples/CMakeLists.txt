# It also builds alone, against an installed Feedline.
cmake_minimum_required(VERSION 3.25)
project(feedline_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(feedline 0.2 REQUIRED)
else()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_subdirectory(plugin)
endif()
add_executable(resnet resnet.cc)
target_link_libraries(resnet PRIVATE feedline::client)
