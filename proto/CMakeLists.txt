set(out ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${out})
file(GLOB FEEDLINE_PROTOS CONFIGURE_DEPENDS feedline/v1/*.proto)
set(FEEDLINE_PROTOS ${FEEDLINE_PROTOS} PARENT_SCOPE)

set(messages graph.pb.cc schema.pb.cc service.pb.cc)
list(TRANSFORM messages PREPEND ${out}/feedline/v1/)
set(service ${out}/feedline/v1/service.grpc.pb.cc)
set(headers ${messages} ${service})
list(TRANSFORM headers REPLACE "\\.cc$" ".h")
add_custom_command(
  OUTPUT ${messages} ${service} ${headers}
  COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} --grpc_out=${out}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${FEEDLINE_PROTOS}
  DEPENDS ${FEEDLINE_PROTOS})

add_custom_command(
  OUTPUT ${out}/dali/pipeline.pb.cc ${out}/dali/pipeline.pb.h
  COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} dali/pipeline.proto
  DEPENDS dali/pipeline.proto)

add_library(feedline_proto STATIC ${messages} ${service} ${out}/dali/pipeline.pb.cc)
target_include_directories(feedline_proto SYSTEM PUBLIC ${out})
target_link_libraries(feedline_proto PUBLIC protobuf::libprotobuf PkgConfig::GRPC)
