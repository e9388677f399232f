add_executable(resnet resnet.cc)
target_link_libraries(resnet PRIVATE feedline::client)
set_target_properties(resnet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
