file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/src/*.cc)
if(FEEDLINE_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "/gpu_absent\\.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "/gpu\\.cc$")
endif()
add_library(feedline_client STATIC ${sources})
merge_by_folder(feedline_client src)
add_library(feedline::client ALIAS feedline_client)
target_include_directories(feedline_client PUBLIC cpp/include)
target_compile_features(feedline_client PUBLIC cxx_std_20)
target_link_libraries(feedline_client PRIVATE
  feedline_proto absl::strings nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS}
  ${UTF8PROC_LIBRARY} $<TARGET_NAME_IF_EXISTS:feedline_cuda_headers>)

# What is installed is shared, so that a program needs none of gRPC's headers or flags.
add_library(feedline_client_library SHARED $<TARGET_OBJECTS:feedline_client>)
set_target_properties(feedline_client_library PROPERTIES
  OUTPUT_NAME feedline EXPORT_NAME client VERSION ${PROJECT_VERSION} LINKER_LANGUAGE CXX
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_include_directories(feedline_client_library INTERFACE
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(feedline_client_library INTERFACE cxx_std_20)
target_link_libraries(feedline_client_library PRIVATE feedline_proto absl::strings ${UTF8PROC_LIBRARY})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cli/*.cc)
add_executable(feedline ${sources})
merge_by_folder(feedline cli)
target_include_directories(feedline SYSTEM PRIVATE ${FP16_INCLUDE_DIR})
target_link_libraries(feedline PRIVATE
  feedline::client feedline_proto absl::statusor absl::str_format CLI11::CLI11 nlohmann_json::nlohmann_json
  PNG::PNG yaml-cpp)

# The generated modules go beside the hand-written ones, so that an editable install, editors and
# type checkers all see one package.
if(FEEDLINE_PYTHON)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  set(python ${CMAKE_CURRENT_SOURCE_DIR}/python)
  file(CONFIGURE OUTPUT release.py CONTENT "RELEASE = \"${PROJECT_VERSION}\"\n")
  add_custom_command(
    OUTPUT ${python}/feedline/v1/__init__.py
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR}/proto --python_out=${python}
            --pyi_out=${python} ${FEEDLINE_PROTOS}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_BINARY_DIR}/release.py
            ${python}/feedline/v1/__init__.py
    DEPENDS ${FEEDLINE_PROTOS} ${CMAKE_CURRENT_BINARY_DIR}/release.py)
  add_custom_command(
    OUTPUT ${python}/feedline/fn/__init__.py
    COMMAND Python3::Interpreter ${python}/generate.py $<TARGET_FILE:feedlined>
            --functions ${python}/feedline/fn
    DEPENDS feedlined python/generate.py)
  add_custom_target(feedline_python ALL
    DEPENDS ${python}/feedline/v1/__init__.py ${python}/feedline/fn/__init__.py)
  if(SKBUILD)
    install(DIRECTORY python/feedline DESTINATION ${SKBUILD_PLATLIB_DIR} COMPONENT wheel
      PATTERN __pycache__ EXCLUDE)
    install(TARGETS feedline feedlined DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
    # NVIDIA's wheel has nvJPEG in this folder.
    set(site lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/site-packages)
    set_target_properties(feedlined PROPERTIES
      INSTALL_RPATH "$ORIGIN/../${site}/nvidia/cu13/lib")
  endif()
endif()
