cmake_minimum_required(VERSION 3.25)
project(vignette LANGUAGES C CXX)

if(NOT TARGET feedline::plugin)
  find_package(absl REQUIRED)
  find_package(feedline REQUIRED)
endif()
add_library(vignette MODULE vignette.cc)
target_link_libraries(vignette PRIVATE feedline::plugin)
